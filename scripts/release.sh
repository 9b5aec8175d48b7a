#!/usr/bin/env bash
# Leaves in dist/ a wheel and a tarball that run on glibc 2.17. It needs Debian or Ubuntu, and
# micromamba, mamba or conda.
#
# The static executables carry their C library, so the system's compiler builds them, as in any build.
# The rest is built by conda-forge's GCC, against its copy of CentOS 7's glibc.
set -euo pipefail
cd "$(dirname "$0")/.."

root=$PWD
work=$root/build/release
toolchain=$work/toolchain
machine=$(uname -m)
compiler=$toolchain/bin/$machine-conda-linux-gnu-gcc
PATH=$work/tools/bin:$PATH

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Runs a step with its output in a file, which is shown if the step fails.
step() {
    local log=$work/$1.log status
    echo "${0##*/}: ${1//_/ }" >&2
    set +e # a subshell in a condition would not stop at an error
    (set -e && "$1") &>"$log"
    status=$?
    set -e
    ((status == 0)) || { tail -n 40 "$log" >&2 && fail "cannot ${1//_/ }; see $log"; }
}

install_tools() {
    [[ -x $work/tools/bin/pip ]] || "${PYTHON:-python3}" -m venv "$work/tools"
    pip install --no-compile -r requirements/release.txt
}

# Of the last five packages, only the headers are used.
install_the_toolchain() {
    local platform=linux-${machine/x86_64/64}
    CONDA_OVERRIDE_GLIBC=2.17 scripts/install-conda.sh "$toolchain" "gcc_impl_$platform=12" "sysroot_$platform=2.17" \
        "libstdcxx-devel_$platform=12" expat zlib libarchive libcurl libevent libuv yaml
    # Or all that it links would look for libraries in this folder.
    sed -i 's/%{!static:-rpath [^}]*}//' "$("$compiler" -print-file-name=specs)"
    # The system's decompressors are those that the tests run, and they use nothing new of glibc.
    for name in bz2 lz4 lzma snappy zstd; do
        install -m 644 "$(cc -print-file-name="lib$name.a")" "$toolchain/lib"
    done
    cp -r /usr/include/{bzlib.h,lz4.h,lz4frame.h,lzma,lzma.h,snappy-c.h,zstd.h,zstd_errors.h} "$toolchain/include"
}

# conda-forge has no static builds of these. An apt with its own folders gets the distribution's sources,
# without root.
build_jansson_and_libsodium() {
    local apt=(apt-get -o Dir::Etc::SourceList="$work/sources/list" -o Dir::Etc::SourceParts=-
        -o Dir::State::Lists="$work/sources/lists" -o Dir::Cache="$work/sources" -o APT::Sandbox::User="$(id -un)")
    rm -rf "$work/sources" && mkdir -p "$work/sources/lists/partial" && cd "$work/sources"
    # shellcheck disable=SC2016 # the fields are apt's
    apt-get indextargets --no-release-info --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 'Component: main' |
        grep " $(. /etc/os-release && echo "$VERSION_CODENAME") " | sort -u >list
    "${apt[@]}" update
    "${apt[@]}" source jansson libsodium
    for folder in jansson-*/ libsodium-*/; do
        (
            cd "$folder"
            autoreconf --install
            ./configure --prefix="$toolchain" --disable-shared --with-pic --disable-dependency-tracking \
                CC="$compiler" CFLAGS="-O2 -fstack-protector-strong"
            make -j "$(nproc)" install
        )
    done
}

build_the_static_executables() {
    cmake -S . -B "$work/static" -G Ninja
    cmake --build "$work/static" --target gangline gangline-boot
    rm -rf "$work/stripped"
    for path in bin/gangline libexec/gangline/gangline-boot; do
        install -D --strip "$work/static/$path" "$work/stripped/$path"
    done
}

# The toolchain's headers come after glibc's, since they include those of another iconv. A library with
# an undefined symbol would link, and then fail on the old glibc alone.
flags="-idirafter $toolchain/include -Werror=implicit-function-declaration"
options=(-DCMAKE_C_COMPILER="$compiler" -DCMAKE_C_FLAGS="$flags" -DCMAKE_LIBRARY_PATH="$toolchain/lib"
    -DCMAKE_SHARED_LINKER_FLAGS="-Wl,--no-undefined" -DGANGLINE_STATIC_FROM="$work/stripped")

build_the_wheel() {
    rm -rf "$work/wheel"
    pip wheel --verbose --no-build-isolation --no-deps --wheel-dir "$work/wheel" \
        --config-settings=build-dir="$work/dynamic" "${options[@]/#/--config-settings=cmake.args=}" .
    [[ -f $work/dynamic/libexec/gangline/gangline-yarn.jar ]] || fail "Maven did not build the YARN engine"
    # It refuses a wheel that needs a newer glibc. TensorFlow's libraries are the user's.
    auditwheel repair --plat "manylinux_2_17_$machine" --only-plat --exclude=libtensorflow_{framework,cc}.so.2 \
        --wheel-dir dist "$work"/wheel/*.whl
}

# It holds what `cmake --install` leaves. The wheel's build has compiled all of that.
build_the_tarball() {
    local name
    name=$("$work/stripped/bin/gangline" --version | tr ' ' -)-linux-$machine
    cmake -S . -B "$work/dynamic" -U SKBUILD
    cmake --build "$work/dynamic"
    rm -rf "$work/tarball"
    cmake --install "$work/dynamic" --strip --prefix "$work/tarball/$name"
    install -m 644 LICENSE NOTICE "$work/tarball/$name"
    tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --mode=go=rX \
        --file "dist/$name.tar.gz" --directory "$work/tarball" "$name"
}

command -v micromamba mamba conda >/dev/null || fail "the compiler comes from conda-forge; install micromamba, mamba or conda"
command -v apt-get >/dev/null || fail "two libraries are built from the sources that apt-get gives; use Debian or Ubuntu"
scripts/install-system.sh build release
mkdir -p "$work" dist
rm -f dist/gangline-*

step install_tools
recipe=$(declare -f install_the_toolchain build_jansson_and_libsodium)
if ! cmp -s - "$toolchain/recipe" <<<"$recipe"; then
    rm -rf "$work/dynamic"
    step install_the_toolchain
    step build_jansson_and_libsodium
    echo "$recipe" >"$toolchain/recipe"
fi
step build_the_static_executables
step build_the_wheel
step build_the_tarball
ls dist/gangline-*
