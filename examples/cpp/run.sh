#!/usr/bin/env bash
# Export two operations, build a program against them with g++ alone, and run it: run.sh sm_90 FOLDER
set -euo pipefail
here=$(dirname "${BASH_SOURCE[0]}")
arch=${1:?name the architecture of the GPU, such as sm_90}
out=${2:?name a folder to build in}

"${PYTHON:-python}" -m kernspec export embedding_lookup domino_rollout --arch "$arch" --out "$out" \
  --set Id=int32 --set Table=float16 --set hidden=576 --without multimodal_indices \
  --set PoolId=int32 --set gru_dim=1024 --set proj_dim=256 --set pool_size=2048
"${PYTHON:-python}" "$here/write_arrays.py" "$out"

# From here on nothing needs Python, NVRTC or a CUDA toolkit.
g++ -std=c++17 ${CXXFLAGS:--O2} -I "$out" "$here/main.cpp" "$out/kernspec.cpp" -ldl -pthread -o "$out/example"
"$out/example" "$out"
