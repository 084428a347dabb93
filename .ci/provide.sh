# Sourced by .ci/run. Installs what the optional tests need, starts PostgreSQL, and says where each is.

tools="${CHATLOOM_CI_TOOLS:-/opt/chatloom-ci}"

missing=()
for package in chromium curl firefox-esr fonts-noto-cjk linux-libc-dev openssl procps; do
    dpkg -s "$package" >/dev/null 2>&1 || missing+=("$package")
done
command -v node >/dev/null || missing+=(nodejs npm)
if ((${#missing[@]})); then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
fi

conda_environment() {
    local folder="$tools/$1"
    shift
    [[ -f "$folder/.complete" ]] && return
    rm -rf "$folder"
    micromamba create -y -q -p "$folder" -c conda-forge "$@"
    touch "$folder/.complete"
}
conda_environment postgres postgresql pgvector
conda_environment llama 'llama.cpp=*=cpu*'
conda_environment python 'python=3.13'  # for Dify's plugin SDK, and to try the package on a second version
bash .ci/clients.sh "$tools/clients" "$tools/python/bin/python3.13"

# Only the programs that tests call, so that these environments shadow nothing else.
mkdir -p "$tools/bin"
ln -sf "$tools"/postgres/bin/{initdb,pg_ctl,postgres} "$tools"/llama/bin/llama-server "$tools"/python/bin/python3.13 "$tools/bin"
export PATH="$tools/bin:$PATH"

# PostgreSQL refuses to run as root.
as_nobody() { (cd /; runuser -u nobody -- "$@"); }
cluster=$(mktemp -d)
chown nobody "$cluster"
port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
as_nobody "$tools/postgres/bin/initdb" -D "$cluster" -U postgres -A trust -E UTF8 >/dev/null
as_nobody "$tools/postgres/bin/pg_ctl" -D "$cluster" -l "$cluster/log" -o "-p $port -k $cluster" -w start >/dev/null
trap 'as_nobody "$tools/postgres/bin/pg_ctl" -D "$cluster" -m immediate stop >/dev/null; rm -rf "$cluster"' EXIT

export CHATLOOM_TEST_POSTGRES="postgresql://postgres@127.0.0.1:$port/postgres"
export CHATLOOM_TEST_CLIENTS="$tools/clients"
export CHATLOOM_TEST_MODELS=1 CHATLOOM_TEST_PLUGINS=1 CHATLOOM_TEST_INSTALLS=1
export UV_NATIVE_TLS=1 UV_PYTHON_DOWNLOADS=never
