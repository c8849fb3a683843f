$schema: https://json-schema.org/draft/2020-12/schema
title: A user's op, as op.yaml declares it
type: object
additionalProperties: false
required: [name, kernel, reference, dtypes, sizes, arguments, axes, fallback, launch, problems]
properties:
  name: &name
    description: The op's name, in the config, the report and tiletune_select.
    type: string
    pattern: '^[a-z][a-z0-9]{0,19}(_[a-z0-9]{1,20}){0,3}\Z'
    $comment: a short name of small letters, digits and single _
  kernel:
    description: The HIP file. It holds a `__global__` function template with the op's name.
    type: string
  reference:
    description: The Python file. It holds a function `reference` of the inputs and scalars, which returns the outputs.
    type: string
  dtypes:
    description: The types that the kernel is tuned for, as `Config::T`.
    type: [array, string]
    minItems: 1
    uniqueItems: true
    items: {type: string}
  sizes:
    description: The names of the sizes that make a problem.
    type: [array, string]
    minItems: 1
    maxItems: 4
    uniqueItems: true
    items: &identifier
      type: string
      pattern: '^[A-Za-z][A-Za-z0-9]{0,19}(_[A-Za-z0-9]{1,20}){0,3}\Z'
      $comment: a short name of letters, digits and single _
  arguments:
    description: The kernel's parameters in order, before its sizes. Each is an input, an output or a scalar.
    type: object
    propertyNames: *identifier
    additionalProperties:
      type: object
      additionalProperties: false
      properties:
        input: &shape
          description: A contiguous tensor's dimensions, each a size or a number.
          type: array
          minItems: 1
          maxItems: 4
          items: {type: [string, integer], minimum: 1, maximum: 2147483647}
        output: *shape
        dtype:
          description: A tensor's type, if it is not the one that is tuned for.
          type: string
        scalar:
          description: The value that a scalar has while the kernel is verified and timed.
          type: number
  axes:
    description: The values of each tunable constant, as in a search space. They are whole numbers, or true and false.
    type: object
    minProperties: 1
    maxProperties: 12
    propertyNames: *name
  constraints:
    description: Conditions on the axes, as in a search space.
    type: [object, array, string]
  fallback:
    description: A value for each axis, which gives the kernel that serves whatever no tuned one supports.
    type: object
    additionalProperties: {type: [integer, boolean], minimum: 1, maximum: 4096}
  supports:
    description: Conditions on the sizes and axes, which a problem must meet for an instance to run it.
    type: [array, string]
    items: {type: string}
    default: []
  launch:
    type: object
    additionalProperties: false
    required: [grid, block]
    properties:
      grid: &sides
        description: Up to three formulas of the sizes and axes.
        type: [array, string, integer]
        minItems: 1
        maxItems: 3
        items: {type: [string, integer]}
      block: *sides
      shared_bytes:
        description: A formula for the dynamic shared memory.
        type: [string, integer]
        default: 0
  problems: &problems
    description: What to tune for. Each states every size, and may state `dtype` (by default all) and `calls`.
    type: array
    minItems: 1
    items: &problem
      type: object
      properties:
        dtype: {type: string}
      additionalProperties: {type: integer, minimum: 1, maximum: 9223372036854775807}
  emulator_problems:
    <<: *problems
    description: Small problems that take their place in the emulator.
  probes:
    description: Sizes that every instance is verified on. By default some small, ragged ones.
    type: array
    items: *problem
    default: []
  tolerance:
    description: What fp32 may lose, relative to an output and to the mean output, beside the last rounding.
    type: number
    minimum: 0
    maximum: 0.1
    default: 2.0e-5
  flops:
    description: A formula of the sizes for the operations in one call, which the report divides by the time.
    type: [string, integer]
    default: 0
