# y = x / sqrt(mean(x²) + epsilon) * weight, along each row. docs/your-own-op.md explains each key.
name: rmsnorm
kernel: rmsnorm.hip
reference: reference.py
dtypes: [bf16, fp16]
sizes: [rows, width]

arguments:
  x: {input: [rows, width]}
  weight: {input: [width]}
  y: {output: [rows, width]}
  epsilon: {scalar: 1.0e-5}

axes:
  waves: [1, 2, 4, 8, 16]
  vector: [1, 4, 8]
  held: [1, 2, 4, 8]
constraints:
  registers: waves * wave_size * vector * held <= 32768
fallback: {waves: 4, vector: 1, held: 4}
supports: width % vector == 0

launch:
  grid: rows
  block: waves * wave_size

problems:
  - {rows: 16, width: 4096, dtype: bf16}
  - {rows: 4096, width: 4096, dtype: bf16}
  - {rows: 1024, width: 8192, dtype: bf16}
emulator_problems:
  - {rows: 12, width: 1024, dtype: bf16}
flops: 4 * rows * width
