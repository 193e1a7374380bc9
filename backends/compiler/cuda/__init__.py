"""Code generation for NVIDIA GPUs: fused CUDA C, cuBLAS for large products, and one CUDA graph per call."""
