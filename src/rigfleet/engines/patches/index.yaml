# Built-in patches. Each is applied only to a stock file whose hash is listed here.
# A released patch never changes, since its text is part of releases: give a new one a new name.
marlin-pad:
  engine: vllm
  target: model_executor/kernels/linear/mixed_precision/marlin.py
  append: marlin_pad.py.in
  stock_hashes:
    # vLLM 0.19.1 to 0.23.0
    - 2bd1c3a7190012ea29bd70ac13103c19dee8ddbc2e9a4b5ef53cd54d190d5277
