#!/usr/bin/env bash
# Real HDFS and YARN, from Hadoop's Maven artifacts. "node1" and "node2" each have a DataNode, a
# NodeManager with two made-up GPUs, and one of the two NameNodes of the name service "lake".
# "client" has the ResourceManager. See hosts.sh for the hosts, and yarn.sh for YARN's settings.
#
#   hadoop.sh up | down
#   hadoop.sh exec COMMAND...    on the client; if the cluster is down, it is up for just that long
#   hadoop.sh on HOST COMMAND... on any host of a cluster that is up
#   hadoop.sh start HOST DAEMON  a namenode, datanode or nodemanager again; its pid is in run/HOST.DAEMON.pid
#   hadoop.sh start HOST router  a Router in front of "lake", with an empty mount table, on its usual ports
#
# `hadoop CLASS ARGUMENTS...` there runs one of Hadoop's own programs; `hadoop jar` works too.
# HADOOP_FLAVOR=secure gives
# one NameNode, with Kerberos against a KDC on the client, TLS, and SASL to the DataNodes; commands
# then have a ticket of "tester", and HDFS has a trash. It needs root.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
flavor=${HADOOP_FLAVOR:-plain}
state=$root/build/clusters/hadoop-$flavor
jars=$root/build/clusters/hadoop-jars
run=$state/run
hosts=(client node1 node2)
subnet=198.18.6
realm=GANGLINE.TEST
environment=(-u HADOOP_USER_NAME -u HADOOP_TOKEN_FILE_LOCATION HADOOP_CONF_DIR="$run/conf"
    HADOOP_CLUSTER_STATE="$state" PATH="$root/.venv/bin:$run/bin:$PATH"
    JAVA_HOME="$(dirname "$(dirname "$(readlink -f "$(command -v java || echo /)")")")")
[[ $flavor != secure ]] || environment+=(KRB5_CONFIG="$run/krb5.conf" KRB5_KDC_PROFILE="$run/krb5.conf"
    KRB5CCNAME="FILE:$run/ticket" GANGLINE_HDFS_CA="$run/tls.pem")

# shellcheck source=tests/clusters/hosts.sh
source "$root/tests/clusters/hosts.sh"
# shellcheck source=tests/clusters/yarn.sh
source "$root/tests/clusters/yarn.sh"

# site FILE KEY=VALUE...
site() {
    {
        echo "<configuration>"
        for pair in "${@:2}"; do
            echo "  <property><name>${pair%%=*}</name><value>${pair#*=}</value></property>"
        done
        echo "</configuration>"
    } >"$run/conf/$1"
}

# shellcheck disable=SC2016 # the variables are Hadoop's
configure() {
    local core=(hadoop.tmp.dir="$run"'/${env.NODE:-client}.data' hadoop.http.max.threads=16)
    local hdfs=(dfs.replication=2 dfs.blocksize=1m dfs.namenode.fs-limits.min-block-size=0 dfs.ls.limit=3
        dfs.heartbeat.interval=1 dfs.namenode.safemode.extension=0 dfs.block.access.token.enable=true
        dfs.client.block.write.replace-datanode-on-failure.policy=NEVER dfs.datanode.scan.period.hours=-1
        dfs.client.block.write.locateFollowingBlock.initial.delay.ms=10 dfs.namenode.handler.count=4)
    if [[ $flavor == plain ]]; then
        core+=(fs.defaultFS=hdfs://lake hadoop.proxyuser.root.{hosts,groups,users}"=*")
        hdfs+=(dfs.nameservices=lake "dfs.ha.namenodes.lake=node1,node2" dfs.ha.tail-edits.period=1
            dfs.namenode.shared.edits.dir="file://$run/edits"
            dfs.client.failover.proxy.provider.lake=org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider
            dfs.namenode.rpc-address.lake.node{1=node1,2=node2}:8020
            dfs.namenode.http-address.lake.node{1=node1,2=node2}:9870)
    else
        core+=(fs.defaultFS=hdfs://node1:8020 hadoop.security.authentication=kerberos fs.trash.interval=1440
            hadoop.http.authentication.{type=kerberos,kerberos.{principal="HTTP/_HOST@$realm",keytab="$run/keytab"}})
        hdfs+=(dfs.http.policy=HTTPS_ONLY dfs.data.transfer.protection=authentication
            dfs.{namenode,datanode}.kerberos.principal="root/_HOST@$realm"
            dfs.web.authentication.kerberos.principal="HTTP/_HOST@$realm"
            dfs.{namenode.keytab.file,datanode.keytab.file,web.authentication.kerberos.keytab}"=$run/keytab")
        site ssl-server.xml ssl.server.keystore.{location="$run/tls.p12",type=pkcs12,{password,keypassword}=testing}
    fi
    site core-site.xml "${core[@]}"
    site hdfs-site.xml "${hdfs[@]}"
    cat >"$run/conf/log4j.properties" <<-'END'
		log4j.rootLogger=${level},console
		log4j.appender.console=org.apache.log4j.ConsoleAppender
		log4j.appender.console.target=System.err
		log4j.appender.console.layout=org.apache.log4j.PatternLayout
		log4j.appender.console.layout.ConversionPattern=%d %p %c{1}: %m%n
	END
    cat >"$run/bin/hadoop" <<-END
		#!/bin/sh
		[ "\$1" != classpath ] || exec echo "\$HADOOP_CONF_DIR:$jars/*"
		[ "\$1" != jar ] || { shift && set -- org.apache.hadoop.util.RunJar "\$@"; }
		exec java \${HADOOP_OPTS-$light_jvm} \$HADOOP_CLIENT_OPTS -Xmx768m -Dlevel=\${HADOOP_LOG_LEVEL:-ERROR} -Dfile.encoding=UTF-8 \\
		    -Djava.security.krb5.conf="$run/krb5.conf" -Djava.net.preferIPv4Stack=true \\
		    --add-opens java.base/java.lang=ALL-UNNAMED -cp "\$HADOOP_CONF_DIR:$jars/\$HADOOP_JARS/*:\$HADOOP_CLASSPATH" "\$@"
	END
    chmod +x "$run/bin/hadoop"
}

start_kerberos() {
    cat >"$run/krb5.conf" <<-END
		[libdefaults]
		default_realm = $realm
		dns_lookup_kdc = false
		dns_canonicalize_hostname = false
		qualify_shortname = ""
		rdns = false
		[realms]
		$realm = {
		    kdc = client
		    database_name = $run/principals
		    key_stash_file = $run/stash
		}
	END
    on client kdb5_util create -s -P testing >/dev/null
    for principal in tester {root,HTTP}/{client,node1,node2}; do
        printf 'addprinc -randkey %s\nktadd -k "%s" %s\n' "$principal" "$run/keytab" "$principal"
    done | on client kadmin.local &>"$run/kadmin.log"
    on client krb5kdc
    on client kinit -k -t "$run/keytab" tester
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj /CN=test \
        -addext subjectAltName=DNS:node1,DNS:node2 -keyout "$run/tls.key" -out "$run/tls.pem" 2>/dev/null
    openssl pkcs12 -export -in "$run/tls.pem" -inkey "$run/tls.key" -passout pass:testing -out "$run/tls.p12"
}

# Its settings are apart from the clients', who know it only by its RPC address.
configure_router() {
    local router=dfs.federation.router store=org.apache.hadoop.hdfs.server.federation.store
    rm -rf "$run"/router*
    site hdfs-rbf-site.xml "$router".{monitor.namenode"=lake.node1,lake.node2",monitor.localnamenode.enable=false} \
        "$router".{default.nameserviceId=lake,safemode.enable=false,heartbeat.interval=500,cache.ttl=500} \
        "$router".store.driver.{class="$store.driver.impl.StateStoreFileImpl",file.directory="$run/router.data"} \
        "$router".{rpc-address="$1:8888",admin-address="$1:8111"}
    mkdir -p "$run"/{router.data,router/webapps/router}
    cp -r "$run"/conf/* "$run/router"
    rm "$run/conf/hdfs-rbf-site.xml"
}

start() {
    local own=()
    if [[ $2 == router ]]; then
        configure_router "$1"
        own=(HADOOP_CONF_DIR="$run/router" HADOOP_JARS=router)
    fi
    local -A classes=([router]=hdfs.server.federation.router.DFSRouter
        [namenode]=hdfs.server.namenode.NameNode [datanode]=hdfs.server.datanode.DataNode
        [resourcemanager]=yarn.server.resourcemanager.ResourceManager [nodemanager]=yarn.server.nodemanager.NodeManager)
    # shellcheck disable=SC2016 # it is for the inner shell
    on "$1" "${own[@]}" NODE="$1" HADOOP_LOG_LEVEL=INFO PATH="$run/bin:/usr/bin:/bin" \
        CUDA_VISIBLE_DEVICES=0,1 KRB5CCNAME=FILE:/nowhere setsid --fork sh -c 'echo $$ >"$0" && exec hadoop "$@"' \
        "$run/$1.$2.pid" "org.apache.hadoop.${classes[$2]}" </dev/null &>"$run/$1.$2.log"
}

has_datanodes() {
    ! grep -s "Exiting with status" "$run"/*node.log >&2 || fail "a daemon did not start; see $run"
    (($(grep -cs "processReport.*blocks:" "$run/$1.namenode.log") >= 2))
}

up() {
    [[ $flavor =~ ^(plain|secure)$ ]] || fail "HADOOP_FLAVOR is $flavor; it takes plain or secure"
    make -s -C "$root" .venv/stamps/hadoop >&2
    make -s -C "$root" build >&2
    make_hosts
    mkdir -p "$run"/{bin,edits,conf/webapps/{hdfs,datanode,static}} # the jars lack the web pages
    configure
    configure_yarn
    [[ $flavor == plain ]] || start_kerberos
    on node1 NODE=node1 hadoop org.apache.hadoop.hdfs.server.namenode.NameNode -format -force &>"$run/format.log" ||
        fail "cannot format HDFS: $(<"$run/format.log")"
    if [[ $flavor == plain ]]; then
        cp -r "$run/node1.data" "$run/node2.data"
        start node2 namenode
    fi
    start node1 namenode
    start node1 datanode
    start node2 datanode
    start client resourcemanager
    start node1 nodemanager
    start node2 nodemanager
    await "the DataNodes" has_datanodes node1
    if [[ $flavor == plain ]]; then
        on client hadoop org.apache.hadoop.hdfs.tools.DFSHAAdmin -transitionToActive node1
        await "the standby" has_datanodes node2
    else
        on node1 KRB5CCNAME="FILE:$run/admin" sh -c "kinit -k -t '$run/keytab' root/node1 &&
            hadoop org.apache.hadoop.fs.FsShell -chown tester /"
    fi
    await "the NodeManagers" has_nodemanagers
}

as_user() {
    on client "$@"
}

case ${1:-} in
on | start) "$@" ;;
*) main "$@" ;;
esac
