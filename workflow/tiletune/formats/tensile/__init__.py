"""The files of Tensile and TensileLite, which are rocBLAS's and hipBLASLt's kernel generators."""
