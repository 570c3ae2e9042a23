"""Pretrained networks: their weights, their graphs, and running them on ONNX Runtime."""
