#!/usr/bin/env bash
# A node of kubernetes.sh: node.sh RUN ADDRESS POD_SUBNET POOL. It takes a cgroup, a process tree and
# a /var of its own, so that two can share a machine and all of one ends with its first process.
set -euo pipefail
run=$1 address=$2 pod_subnet=$3 pool=$4
own=$run/$HOSTNAME.data

# "FOLDER OPTIONS OUR_GROUP" for each hierarchy. Version 2 lets only its root hold both processes and groups.
hierarchies() {
    if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
        echo ". - /"
    else
        sed -nE 's/^[0-9]+:(name=([^:]+)):/\2 none,\1 /p; s/^[0-9]+:([a-z_,]+):/\1 \1 /p' /proc/self/cgroup
    fi
}

if (($$ != 1)); then
    hierarchies >"$own.hierarchies"
    while read -r folder _ group; do
        parent=/sys/fs/cgroup/$folder${group%/}
        ours=$parent/gangline-$HOSTNAME-$$
        mkdir "$ours" && echo "$ours" >>"$run/cgroups"
        [[ $folder != cpuset ]] || cp "$parent"/cpuset.{cpus,mems} "$ours"
        echo $$ >"$ours/cgroup.procs"
    done <"$own.hierarchies"
    exec unshare --pid --fork --kill-child --mount-proc --cgroup --ipc "$0" "$@"
fi

mkdir -p "$own"/{lib,log,cni}
mount --bind "$own/lib" /var/lib
mount --bind "$own/log" /var/log
mount -t tmpfs none /run
mount -t sysfs none /sys
mount -t tmpfs none /sys/fs/cgroup
while read -r folder options _; do
    mkdir -p "/sys/fs/cgroup/$folder"
    if [[ $folder == . ]]; then
        mount -t cgroup2 none /sys/fs/cgroup
        mkdir /sys/fs/cgroup/daemons && echo 0 >/sys/fs/cgroup/daemons/cgroup.procs
    else
        mount -t cgroup -o "$options" none "/sys/fs/cgroup/$folder"
    fi
done <"$own.hierarchies"
# The kubelet sets these for the whole machine, so it is shown copies.
for setting in /proc/sys/{vm/{overcommit_memory,panic_on_oom},kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}}; do
    cat "$setting" >"/run/${setting##*/}"
    mount --bind "/run/${setting##*/}" "$setting"
done
mount --make-rshared /

cat >"$own/cni/pods.conflist" <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
    "ipam": {"type": "host-local", "subnet": "$pod_subnet"}}]}
END
cat >"$own/containerd.toml" <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "test/busybox:1"
restrict_oom_score_adj = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$own/cni"}
containerd.runtimes.runc = {runtime_type = "io.containerd.runc.v2", base_runtime_spec = "$run/container.json"}
END
cat >"$own/kubelet.yaml" <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: "$run/tls.pem"}}
volumePluginDir: "$own/plugins"
resolvConf: ""
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 50Mi}
END

containerd --config "$own/containerd.toml" &
for _ in {1..1800}; do
    [[ -S /run/containerd/containerd.sock && -f $run/may-join ]] && break
    sleep 0.1
done
ctr --namespace k8s.io images import "$run/images.tar"
kubelet --config "$own/kubelet.yaml" --kubeconfig "$run/admin" --node-ip "$address" --node-labels "pool=$pool" &
# With a limit of 0 it leaves the machine's table of connections alone.
kube-proxy --kubeconfig "$run/admin" --bind-address "$address" --conntrack-max-per-core 0 --oom-score-adj 0 &
wait
