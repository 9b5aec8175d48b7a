#include "formats/kubeflow/kubeflow.h"

#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/kubeflow/element.h"
#include "spec/override.h"

#include <limits.h>
#include <string.h>

enum {
    TENSORFLOW_PORT = 2222,
    DEFAULT_RESTARTS = 3, /* where the operator would never give up */
};

enum policy {
    NEVER,
    ON_FAILURE,
    EXIT_CODE,
    ALWAYS
};

static const char *const policies[] = {"Never", "OnFailure", "ExitCode", "Always", NULL};
static const char *const tensorflow_types[] = {"master", "worker",    "chief",
                                               "ps",     "evaluator", NULL};
static const char *const pytorch_types[] = {"master", "worker", NULL};

static const struct kind {
    const char *name;
    const char *replicas_key;
    const char *type_key; /* in the list that v1alpha1 has in place of that mapping */
    const char *container;
    const char *const *types;
    int policy;
} kinds[] = {
    {"TFJob", "tfReplicaSpecs", "tfReplicaType", "tensorflow", tensorflow_types, NEVER},
    {"PyTorchJob", "pytorchReplicaSpecs", "replicaType", "pytorch", pytorch_types, ON_FAILURE},
};

#define RUN_POLICY_KEYS                                                                            \
    "activeDeadlineSeconds", "backoffLimit", "cleanPodPolicy", "ttlSecondsAfterFinished",          \
        "schedulingPolicy", "suspend", "managedBy"

/* The keys of a spec or its runPolicy that ask for what we do not do. */
static const struct {
    const char *key, *why;
} unused[] = {
    {"cleanPodPolicy",
     "the tasks are always removed at the end, and `gangline logs` keeps their output"},
    {"ttlSecondsAfterFinished", "the record is kept until `gangline rm`"},
    {"ttlSecondsAfterFinishing", "the record is kept until `gangline rm`"},
    {"backend", "the script chooses its own"},
    {"masterPort", "MASTER_PORT is chosen for each run"},
    {"schedulingPolicy",
     "no task starts until all have a slot; set a priority or a queue in the template"},
    {"suspend", "the job starts at once"},
    {"managedBy", "no controller is involved"},
    {"enableDynamicWorker", "the number of workers is fixed"},
    {"elasticPolicy", "the number of workers is fixed, and torchrun is told of them all"},
    {"tfImage", "each replica needs a template with its image"},
    {"RuntimeId", "each run gets an id of its own"},
    {"schedulerName", "set it in the template"},
    {"tensorboard", "run TensorBoard by itself"},
};

static int read_choice(const struct gang_element *element, const char *const *choices, int *choice)
{
    return gang_element_read(
        element, (struct gang_field){.read = gang_read_choice, .choices = choices}, choice);
}

static int read_integer(const struct gang_element *element, int least, int most, int *number)
{
    return gang_element_read(
        element, (struct gang_field){.read = gang_read_integer, .least = least, .most = most},
        number);
}

static int read_restart_policy(const struct gang_element *replica, const struct kind *kind,
                               bool is_alpha, struct gang_role *role)
{
    struct gang_element template = gang_element_get(replica, "template"),
                        spec = gang_element_get(&template, "spec");
    struct gang_element inner = gang_element_get(&spec, "restartPolicy");
    struct gang_element given = is_alpha ? inner : gang_element_get(replica, "restartPolicy");
    int policy = kind->policy, kubeflow = replica->cursor.job->kubeflow;
    if (read_choice(&given, policies, &policy) < 0)
        return -1;
    if (!is_alpha)
        gang_element_warn(
            &inner,
            "ignored, as by the operator, so the policy is %s; it belongs beside \"replicas\"",
            policies[policy]);
    if (policy == ALWAYS)
        gang_element_warn(&given, "is taken as OnFailure: a task that has succeeded is done");

    if (policy == NEVER)
        role->retry = GANG_RETRY_NONE;
    else if (policy == EXIT_CODE)
        role->retry = kubeflow == GANG_EARLY_TFJOB ? GANG_RETRY_SOME_SIGNALS : GANG_RETRY_SIGNALS;
    /* A rank of PyTorch cannot join the others again. */
    if (policy != NEVER && kubeflow != GANG_PYTORCHJOB)
        role->on_failure = GANG_RESTART_TASK;
    return 0;
}

static int read_replica(const struct gang_element *replica, const struct gang_element *type,
                        const struct kind *kind, bool is_alpha)
{
    struct gang_job *job = replica->cursor.job;
    int choice = 0;
    if (read_choice(type, kind->types, &choice) < 0 ||
        gang_element_check_keys(
            replica, is_alpha
                         ? GANG_WORDS("replicas", "template", "nodeSelector", "tfPort",
                                      "masterPort", kind->type_key)
                         : GANG_WORDS("replicas", "template", "nodeSelector", "restartPolicy")) < 0)
        return -1;
    if (gang_job_find_role(job, kind->types[choice]) >= 0)
        return gang_element_fail(replica, "there is already a %s; remove one", kind->types[choice]);
    struct gang_role *role = gang_job_add_role(job, kind->types[choice]);
    role->port = job->kubeflow == GANG_PYTORCHJOB ? 0 : TENSORFLOW_PORT;

    struct gang_element count = gang_element_get(replica, "replicas"),
                        template = gang_element_get(replica, "template");
    struct gang_element port = gang_element_get(replica, "tfPort"),
                        master_port = gang_element_get(replica, "masterPort");
    struct gang_element selector = gang_element_get(replica, "nodeSelector");
    gang_element_stand_for(replica, role, "");
    gang_element_stand_for(&count, role, "replicas");
    gang_element_stand_for(replica, role, "on_failure");
    gang_element_warn(&master_port, "ignored: MASTER_PORT is chosen for each run");
    gang_element_warn(&selector,
                      "belongs in template.spec, and the operator ignores it here; it is "
                      "added to the template's");
    if (!template.node)
        return gang_element_fail(replica, "needs a template, with a container named \"%s\"",
                                 kind->container);
    bool failed = read_integer(&count, 0, GANG_MAX_TASKS, &role->replicas) < 0 ||
                  read_integer(&port, 1, UINT16_MAX, &role->port) < 0 ||
                  gang_element_read(&selector, (struct gang_field){.read = gang_read_pairs},
                                    &role->program.labels) < 0 ||
                  gang_kubeflow_read_template(&template, kind->container, role) < 0;
    return failed ? -1 : read_restart_policy(replica, kind, is_alpha, role);
}

static int read_replicas(const struct gang_element *spec, const struct kind *kind)
{
    bool is_alpha = !gang_node_get(spec->node, kind->replicas_key);
    struct gang_element all =
        gang_element_get(spec, is_alpha ? "replicaSpecs" : kind->replicas_key);
    if (gang_element_expect(&all, is_alpha ? GANG_NODE_LIST : GANG_NODE_MAP) < 0)
        return -1;
    if (gang_element_count(&all) == 0)
        return gang_element_fail(spec, "has no replicas; add %s: {Worker: {template: ...}}",
                                 kind->replicas_key);
    if (!is_alpha && gang_node_get(spec->node, "replicaSpecs"))
        return gang_element_fail(&all, "stands beside replicaSpecs; remove one");
    if (is_alpha && spec->cursor.job->kubeflow == GANG_TFJOB)
        spec->cursor.job->kubeflow = GANG_EARLY_TFJOB;
    gang_element_stand_for(&all, NULL, "roles");
    for (size_t i = 0; i < gang_element_count(&all); i++) {
        struct gang_element replica = is_alpha ? gang_element_item(&all, i)
                                               : gang_element_get(&all, gang_element_key(&all, i));
        struct gang_element type =
            is_alpha ? gang_element_get(&replica, kind->type_key)
                     : (struct gang_element){replica.cursor, all.node->items[2 * i]};
        if (read_replica(&replica, &type, kind, is_alpha) < 0)
            return -1;
    }
    return 0;
}

/* Later versions moved these keys from the spec to its runPolicy. */
static struct gang_element get_policy(const struct gang_element *spec, const char *key)
{
    struct gang_element policy = gang_element_get(spec, "runPolicy");
    struct gang_element inner = gang_element_get(&policy, key), outer = gang_element_get(spec, key);
    if (inner.node)
        gang_element_warn(&outer, "ignored: runPolicy sets it too");
    return inner.node ? inner : outer;
}

static int read_limits(const struct gang_element *spec)
{
    struct gang_job *job = spec->cursor.job;
    struct gang_element limit = get_policy(spec, "backoffLimit"),
                        deadline = get_policy(spec, "activeDeadlineSeconds");
    int seconds = 0;
    if (read_integer(&limit, 0, GANG_MAX_RESTARTS, &job->restarts) < 0 ||
        read_integer(&deadline, 1, INT_MAX, &seconds) < 0)
        return -1;
    job->timeouts.run = seconds * 1000LL;
    bool any_retries = false;
    for (int i = 0; i < job->role_count; i++)
        any_retries = any_retries || job->roles[i].retry != GANG_RETRY_NONE;
    if (!any_retries && job->restarts)
        gang_element_warn(&limit, "restarts no task that fails, since each restartPolicy is Never");
    if (any_retries && !limit.node) {
        job->restarts = DEFAULT_RESTARTS;
        gang_element_warn(spec,
                          "has no backoffLimit, so the operator would restart for ever; here it is "
                          "%d, or --restarts",
                          DEFAULT_RESTARTS);
    }
    for (size_t i = 0; i < GANG_COUNT(unused); i++) {
        struct gang_element element = get_policy(spec, unused[i].key);
        if (!gang_text_is(gang_element_text(&element), "false"))
            gang_element_warn(&element, "ignored: %s", unused[i].why);
    }
    return 0;
}

static int read_success(const struct gang_element *spec)
{
    struct gang_job *job = spec->cursor.job;
    struct gang_element policy = gang_element_get(spec, "successPolicy"),
                        old = gang_element_get(spec, "terminationPolicy");
    bool has_chief =
        gang_job_find_role(job, "chief") >= 0 || gang_job_find_role(job, "master") >= 0;
    int is_all = job->kubeflow == GANG_PYTORCHJOB;
    if (*gang_element_text(&policy) &&
        read_choice(&policy, GANG_WORDS("Default", "AllWorkers"), &is_all) < 0)
        return -1;
    if (has_chief && is_all)
        gang_element_warn(&policy, "ignored, as by the operator: the chief or master decides");
    gang_element_warn(&old, "ignored: the master decides, or else worker 0");
    job->success = is_all && !has_chief ? GANG_SUCCESS_ALL : GANG_SUCCESS_CHIEF;
    return 0;
}

static int read_spec(const struct gang_element *spec, const struct kind *kind)
{
    struct gang_element policy = gang_element_get(spec, "runPolicy"),
                        processes = gang_element_get(spec, "nprocPerNode");
    if (gang_element_check_keys(
            spec, GANG_WORDS(kind->replicas_key, "runPolicy", "successPolicy", RUN_POLICY_KEYS,
                             "nprocPerNode", "elasticPolicy", "enableDynamicWorker", "replicaSpecs",
                             "terminationPolicy", "tfImage", "RuntimeId", "schedulerName",
                             "tensorboard", "backend", "masterPort", "ttlSecondsAfterFinishing")) <
            0 ||
        gang_element_check_keys(&policy, GANG_WORDS(RUN_POLICY_KEYS)) < 0 ||
        gang_element_expect(&processes, GANG_NODE_TEXT) < 0)
        return -1;
    if (spec->cursor.job->kubeflow == GANG_PYTORCHJOB)
        json_object_set_new(spec->cursor.job->program.env, "PET_NPROC_PER_NODE",
                            json_string(processes.node ? gang_element_text(&processes) : "auto"));
    else
        gang_element_warn(&processes, "ignored: it is PyTorchJob's");
    return read_replicas(spec, kind) < 0 || read_limits(spec) < 0 ? -1 : read_success(spec);
}

/* The job's labels and annotations go on each role's pods, where the template has none such. */
static int read_metadata(const struct gang_element *metadata)
{
    struct gang_job *job = metadata->cursor.job;
    struct gang_element name =
        gang_element_get(metadata, gang_node_get(metadata->node, "name") ? "name" : "generateName");
    struct gang_element space = gang_element_get(metadata, "namespace");
    if (gang_element_expect(metadata, GANG_NODE_MAP) < 0 ||
        gang_element_check_filled(&name, true) < 0 || gang_element_check_filled(&space, true) < 0)
        return -1;
    const char *text = gang_element_text(&name);
    size_t length = strlen(text);
    if (length > GANG_MAX_NAME || text[strspn(text, GANG_PLAIN_LETTERS)])
        return gang_element_fail(&name, "a name has at most %d letters, digits, dots and dashes",
                                 GANG_MAX_NAME);
    while (length && text[length - 1] == '-')
        length--;
    job->name = length ? gang_format("%.*s", (int)length, text) : NULL;
    if (*gang_element_text(&space))
        gang_job_set_in_section(job, gang_element_place(&space), "kubernetes", "namespace",
                                gang_element_text(&space));

    for (const char *const *key = GANG_WORDS("labels", "annotations"); *key; key++) {
        struct gang_element given = gang_element_get(metadata, *key);
        json_auto_t *pairs = json_object();
        if (gang_element_read(&given, (struct gang_field){.read = gang_read_pairs}, &pairs) < 0)
            return -1;
        gang_element_is_pod_only(&given);
        json_object_del(pairs, "kubectl.kubernetes.io/last-applied-configuration");
        for (int i = 0; i < job->role_count; i++)
            json_object_update_missing(
                gang_json_within(gang_json_within(job->roles[i].template, "metadata"), *key),
                pairs);
    }
    return 0;
}

static int read_object(const struct gang_element *object, const struct kind *kind)
{
    struct gang_job *job = object->cursor.job;
    struct gang_element version = gang_element_get(object, "apiVersion"),
                        spec = gang_element_get(object, "spec");
    struct gang_element metadata = gang_element_get(object, "metadata");
    bool is_early =
        strstr(gang_element_text(&version), "alpha") || strstr(gang_element_text(&version), "beta");
    job->kubeflow = is_early ? GANG_EARLY_TFJOB : GANG_TFJOB;
    if (kind->types == pytorch_types)
        job->kubeflow = GANG_PYTORCHJOB;
    bool failed = gang_element_check_filled(object, false) < 0 ||
                  gang_element_check_keys(
                      object, GANG_WORDS("apiVersion", "kind", "metadata", "spec", "status")) < 0 ||
                  read_spec(&spec, kind) < 0;
    return failed ? -1 : read_metadata(&metadata);
}

static const char *kind_of(const struct gang_node *document)
{
    const struct gang_node *kind = gang_node_get(document, "kind");
    return kind ? kind->text : "";
}

static const struct kind *find_kind(const struct gang_node *document)
{
    for (size_t i = 0; i < GANG_COUNT(kinds); i++)
        if (strcasecmp(kind_of(document), kinds[i].name) == 0)
            return &kinds[i];
    return NULL;
}

bool gang_kubeflow_is_manifest(const struct gang_node *documents)
{
    for (size_t i = 0; i < documents->count; i++)
        if (*kind_of(documents->items[i]) || gang_node_get(documents->items[i], "apiVersion"))
            return true;
    return false;
}

int gang_kubeflow_read(struct gang_cursor *cursor, const struct gang_node *documents)
{
    const struct gang_node *items = gang_node_get(documents->items[0], "items"), *found = NULL;
    if (documents->count == 1 && items && items->kind == GANG_NODE_LIST && items->count)
        documents = items; /* as from `kubectl get -o yaml` */
    struct gang_list others = {0};
    for (size_t i = 0; i < documents->count; i++) {
        const struct gang_node *document = documents->items[i];
        const char *kind = *kind_of(document) ? kind_of(document) : "document with no kind";
        if (find_kind(document) && found)
            return gang_cursor_fail(cursor, document,
                                    "a second job, after that on line %d; a file holds one",
                                    found->line);
        if (find_kind(document)) {
            found = document;
            continue;
        }
        gang_list_add(&others, "%.80s", kind);
        gang_job_warn(cursor->job,
                      "%s:%d: the %.80s is skipped; if the job needs it, create it with kubectl",
                      cursor->source, document->line, kind);
    }
    if (!found)
        return gang_cursor_fail(cursor, documents->items[0],
                                "Gangline reads a TFJob or a PyTorchJob, and this file has: %s",
                                gang_list_text(&others));
    return read_object(&(struct gang_element){*cursor, found}, find_kind(found));
}
