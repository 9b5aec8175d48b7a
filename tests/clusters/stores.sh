#!/usr/bin/env bash
# Real object stores, on one host made from namespaces, which has no route out: SeaweedFS for S3, and
# Azurite for Azure Storage and OneLake, whose names lead to loopback there. The cloud libraries get
# explicit credentials. Each store is behind a proxy of tests/clusters/flaky_proxy.py.
#
#   stores.sh up | down
#   stores.sh exec COMMAND...    if the stores are down, they are up for just that long
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
state=$root/build/clusters/stores
hosts=(stores)
subnet=198.18.9
azure_hosts=(onelake.blob.core.windows.net onelake.blob.fabric.microsoft.com)
azure_key=$(printf 'the key of the test account' | base64)
environment=(STORES_STATE="$state" SSL_CERT_FILE="$state/run/certificate.pem"
    AWS_ACCESS_KEY_ID=tests AWS_SECRET_ACCESS_KEY=the-secret-of-the-tests AWS_DEFAULT_REGION=us-east-1
    AWS_ENDPOINT_URL=http://127.0.0.1:9000 AWS_EC2_METADATA_DISABLED=true STORES_AZURE_KEY="$azure_key")

# shellcheck source=tests/clusters/hosts.sh
source "$root/tests/clusters/hosts.sh"

start() {
    on stores setsid --fork "${@:2}" </dev/null &>"$state/run/$1.log"
}

answers() {
    on stores bash -c "exec 3<>/dev/tcp/127.0.0.1/$1" 2>/dev/null
}

start_s3() {
    mkdir "$state/run/s3"
    cat >"$state/run/s3.json" <<-'END'
		{"identities": [{"name": "tests", "actions": ["Admin", "Read", "List", "Write"],
		  "credentials": [{"accessKey": "tests", "secretKey": "the-secret-of-the-tests"}]}]}
	END
    start seaweedfs "$state/seaweedfs/bin/weed" server -ip=127.0.0.1 -dir="$state/run/s3" -volume.max=32 \
        -master.volumeSizeLimitMB=256 -master.telemetry=false -s3 -s3.config="$state/run/s3.json"
}

start_azure() {
    local names
    names=$(printf ',DNS:%s' "${azure_hosts[@]}")
    echo "127.0.0.1 ${azure_hosts[*]}" >>"$state/run/hosts"
    openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=stores -addext "subjectAltName=${names#,}" \
        -keyout "$state/run/key.pem" -out "$state/run/certificate.pem" 2>/dev/null
    start azurite env NODE_EXTRA_CA_CERTS="$state/run/certificate.pem" \
        AZURITE_ACCOUNTS="onelake:$azure_key" "$state/azurite/node_modules/.bin/azurite-blob" \
        --inMemoryPersistence --silent --skipApiVersionCheck --disableTelemetry \
        --cert "$state/run/certificate.pem" --key "$state/run/key.pem"
}

up() {
    make -s -C "$root" build .venv/stamps/stores >&2
    make_hosts
    start_s3
    start_azure
    start proxy "$root/.venv/bin/python" "$root/tests/clusters/flaky_proxy.py" "$state/run/proxy" 9000:8333 443:10000
    for port in 8333 10000 9000; do
        await "port $port" answers $port
    done
}

as_user() {
    on stores PATH="$root/.venv/bin:$PATH" "$@"
}

main "$@"
