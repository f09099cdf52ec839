#!/bin/sh
# Install Riata as a user would, and run the main job. With "wheel", only from a wheel of the
# working tree; otherwise also the last commit, from a clone and from a git URL.
# Permissions do not bind root, so root hands the job to another user who can run $PYTHON.
set -eu
PYTHON=${PYTHON:-python3}
repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
cd "$scratch"
unset NUMBA_CACHE_DIR MPLCONFIGDIR XDG_CACHE_HOME XDG_CONFIG_HOME PYTHONPATH
as_user="setpriv --reuid=65534 --regid=65534 --clear-groups"
interpreter=$("$PYTHON" -c "import sys; print(sys.executable)")
if ! $as_user env "$interpreter" -c "" 2> /dev/null; then
    as_user=
    [ "$(id -u)" != 0 ] || echo "No other user can run $PYTHON, so read-only folders go untested."
fi

# Wheels only, so nothing can need a compiler.
install() {
    "$PYTHON" -m venv "$1"
    "$1/bin/pip" install -q --only-binary :all: "$2"
    for package in pandas pyarrow dask; do
        if "$1/bin/python" -c "import $package" 2> /dev/null; then
            echo "$package came with the core dependencies" >&2
            exit 1
        fi
    done
    chmod -R a+rX,a-w "$1"
}

# The environment and the working folder are read-only; only the outputs' folder is not.
main_job() (
    riata="$as_user env HOME=$scratch/$2 $scratch/$1/bin/riata"
    out=$scratch/out-$1
    mkdir -m 777 "$out"
    cd read-only
    $riata example diabetes > "$out/diabetes.csv"
    $riata fit "$out/diabetes.csv" --target y --save "$out/model.json" --report "$out/report.html"
    $riata predict "$out/model.json" "$out/diabetes.csv" --out "$out/scored.csv"
    grep -q "image/svg" "$out/report.html"
    [ "$(wc -l < "$out/scored.csv")" -eq 443 ]
)

mkdir -m 555 read-only
mkdir -m 777 home

echo "== A wheel, with a writable home"
"$PYTHON" -m pip wheel -q --no-deps -w dist "$repository"
install wheel dist/riata-*.whl
main_job wheel home
[ "${1:-}" != wheel ] || exit 0

echo "== make demo in a fresh clone"
git clone -q "$repository" clone
make -s -C clone demo PYTHON="$PYTHON"

echo "== A git URL, with no writable home"
install git "git+file://$repository"
main_job git read-only

echo "== All passed"
