name: reweave
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain
  - cxx-compiler
  - clangxx
  - compiler-rt
  - cmake>=3.25
  - ninja
  - ccache
  - lld
  # Libraries
  - antlr=4.13
  - antlr-cpp-runtime=4.13
  - llvmdev=22
  - zlib
  - libonnx=1.22
  - libprotobuf
  - libz3
  - onnxruntime-cpp=*=*cpu*
  - graphviz
  - cli11
  - nlohmann_json
  - catch2>=3
  # Python package, tests and oracle
  - python=3.11
  - pip
  - numpy
  - onnx=1.22
  - onnxruntime=*=*cpu*
  - nanobind
  - scikit-build-core
  - patchelf
  - auditwheel
  - pytest
  - huggingface_hub
  - onnx-ir
  - sympy
  - tokenizers
  - nvim
  # Benchmark peers
  - onnxslim
  - onnxscript
  # Linters
  - clang-tools=22
  - ruff
  - mypy
  # A client for the tests of the language server; conda-forge's is too old for this Python
  - pip:
      - pygls>=2,<3
