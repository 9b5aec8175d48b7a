/* What the client and the programs in our pods agree on. */
#pragma once

/* Made of the run's ConfigMaps and its Secret. */
#define GANG_POD_BOOT "/gangline/boot"
#define GANG_POD_START "start" /* gangline-boot */
#define GANG_POD_PART "part"   /* and a number from 0: the executable, compressed and cut up */
#define GANG_POD_SECRET "secret"

/* An empty folder of the pod's own. */
#define GANG_POD_SCRATCH "/gangline/run"
#define GANG_POD_PACKAGE GANG_POD_SCRATCH "/lib"
#define GANG_POD_BIN GANG_POD_PACKAGE "/gangline/bin"
#define GANG_POD_HOME GANG_POD_SCRATCH "/home"
#define GANG_POD_WORK GANG_POD_SCRATCH "/work"

/* In that of the coordinator's pod. The client uploads the first three, the plan last. */
#define GANG_POD_FIRST_REPLICATION_LOG "first.tape"
#define GANG_POD_PAYLOAD "payload"
#define GANG_POD_PLAN "plan"            /* {job, artifacts: [{file, name}]} */
#define GANG_POD_REPLICATION_LOG "tape" /* each relay holds a shared lock on it */
#define GANG_POD_OVER "over"            /* the replication log is whole */
#define GANG_POD_PLAYED "played"        /* and a client has all of it, and the outputs */
#define GANG_POD_RUN_FOLDER "run"

#define GANG_POD_NAME_VARIABLE "GANGLINE_POD"
#define GANG_POD_NODE_VARIABLE "GANGLINE_NODE"

enum {
    GANG_PROVIDER_PORT = 7447
};
