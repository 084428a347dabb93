#!/usr/bin/env bash
# Installs the third-party clients that tests drive the server with, apart from the project's own packages.
# Usage: .ci/clients.sh FOLDER [PYTHON], then set CHATLOOM_TEST_CLIENTS=FOLDER. Needs Node.js and npm.
# PYTHON must be 3.12 or later, and is python3 by default.
set -euo pipefail

folder="${1:?Give the folder to install into.}"
stamp=$(cksum <"$0")
[[ -f "$folder/.complete" && "$(<"$folder/.complete")" == "$stamp" ]] && exit 0

python3 -m venv --clear "$folder/python"
"$folder/python/bin/pip" install --quiet --disable-pip-version-check \
    dify-client-python==1.0.3 pydify==2.4.0 dify-dataset-sdk==0.6.3 openai==3.76.1 schemathesis==4.32.5

python3 -m venv --clear "$folder/libraries"
"$folder/libraries/bin/pip" install --quiet --disable-pip-version-check \
    openai==3.76.1 langchain-openai==1.8.11 llama-index-core==0.14.26

# Dify's SDK patches the standard library when it is imported, and needs a newer Python.
"${2:-python3}" -m venv --clear "$folder/dify"
"$folder/dify/bin/pip" install --quiet --disable-pip-version-check dify_plugin==0.10.2

mkdir -p "$folder/node"
npm install --silent --prefix "$folder/node" --no-save --no-package-lock --ignore-scripts --no-audit --no-fund \
    dify-ai-provider@1.1.1 ai@5.0.60 zod@3.25.76 openai@6.8.1

echo "$stamp" >"$folder/.complete"
