$schema: https://json-schema.org/draft/2020-12/schema
title: A user's op, as op.yaml declares it
type: object
additionalProperties: false
required: [name, kernel, reference, dtypes, sizes, arguments, axes, fallback, launch, problems]
properties:
  name: &name
    description: The op's name, as it is used in the config, the report and tiletune_select.
    type: string
    pattern: '^(?=.{1,83}\Z)[a-z][a-z0-9]*(_[a-z0-9]+)*\Z'
    $comment: a short name of small letters, digits and single _
  kernel:
    description: The HIP file with the op's `__global__` functions, or a Python file with its `@triton.jit` functions.
    type: string
  reference:
    description: The Python file. It holds a function `reference`, which takes the inputs and scalars and returns the outputs.
    type: string
  inputs:
    description: The name of a function in the reference's file, which makes values for some of the inputs.
    type: string
  arrays:
    description: The kind of arrays that the reference receives.
    type: string
    enum: [numpy, torch]
    default: numpy
  dtypes:
    description: >-
      The types that the kernel is tuned for, which it sees as `T`. As a mapping, it gives the C++ type that `T` is for
      each of them, such as `__hip_bfloat16`.
    type: [array, string, object]
    minItems: 1
    minProperties: 1
    uniqueItems: true
    items: {type: string}
    additionalProperties:
      type: string
      pattern: '^[A-Za-z_][A-Za-z0-9_:]{0,80}\Z'
      $comment: the name of a C++ type
  sizes:
    description: The names of the sizes that define a problem.
    type: [array, string]
    minItems: 1
    maxItems: 40
    uniqueItems: true
    items: &identifier
      type: string
      pattern: '^[A-Za-z][A-Za-z0-9]{0,19}(_[A-Za-z0-9]{1,20}){0,5}\Z'
      $comment: a short name of letters, digits and single _
  arguments:
    description: What a call passes, in order, and the workspaces. Each has one of the keys input, output, in_place, workspace and scalar.
    type: object
    propertyNames: *identifier
    additionalProperties:
      type: object
      additionalProperties: false
      properties:
        input: &shape
          description: The dimensions of a tensor that is only read. Each is a formula of the sizes, such as `2 * width`.
          type: array
          minItems: 1
          maxItems: 4
          items: {type: [string, integer], minimum: 1, maximum: 2147483647}
        output:
          <<: *shape
          description: The dimensions of a tensor that is only written.
        in_place:
          <<: *shape
          description: The dimensions of a tensor that is read and written.
        workspace:
          <<: *shape
          description: The dimensions of memory that the launches share. They may depend on the axes. A call does not pass it.
        scalar:
          description: The value that a scalar has while the kernel is verified and timed, or the name of the size that it passes.
          type: [number, string]
        dtype:
          description: >-
            The tensor's type, if it differs from the type that the kernel is tuned for. For a scalar of a Triton kernel,
            int32 or int64 makes it an integer.
          type: string
        optional:
          description: Whether a call may leave the tensor out. The kernel then gets a null pointer.
          type: boolean
        zeroed:
          description: Whether an output or a workspace is set to zero before the first launch. That counts towards the time.
          type: boolean
        tolerance: &tolerance
          description: The tolerance of this output, in place of the op's.
          type: number
          minimum: 0
          maximum: 0.1
  axes:
    description: The values of each tunable constant, as in a search space. They are whole numbers, names, or true and false.
    type: object
    minProperties: 1
    maxProperties: 20
    propertyNames: *identifier
  macros:
    description: >-
      The axes that the kernel reads as macros. As a mapping, it gives each macro its value, which is an axis, `T`, or a
      formula of the axes.
    type: [array, string, object]
    items: *identifier
    propertyNames: *identifier
    additionalProperties: {type: [string, integer]}
  constraints:
    description: Conditions on the axes, as in a search space.
    type: [object, array, string]
  fallback:
    description: A value for each axis. These values define the fallback kernel, which serves the sizes that no tuned kernel supports.
    type: object
    additionalProperties: {type: [integer, boolean, string]}
  supports:
    description: Conditions on the sizes and axes, which a problem must meet for an instance to run it.
    type: [array, string]
    items: {type: string}
    default: []
  launch:
    description: One launch, or a list of up to eight that run one after the other.
    type: [object, array]
    minItems: 1
    maxItems: 8
    additionalProperties: false
    required: [grid]
    properties: &launch
      kernel:
        description: The function, with its template arguments. Those may name `T`, `Config` and the axes. The default has the op's name.
        type: string
        pattern: '^[A-Za-z_][A-Za-z0-9_:]*( *<([-+*%:,()<>=! A-Za-z0-9_]|/(?![/*]))*>)?\Z'
        $comment: a function's name and its template arguments
      arguments:
        description: >-
          What the function's parameters get, in order: arguments of the op, strides such as `x.stride(0)`, formulas, and
          `null` for a pointer that the kernel does not use.
          The default is the op's arguments, and then its sizes. For Triton it is a mapping from the parameters' names.
        type: [array, object]
        items: &passed {type: [string, number, boolean, 'null']}
        additionalProperties: *passed
      grid: &sides
        description: One to three dimensions. Each is a formula of the sizes and axes.
        type: [array, string, integer]
        minItems: 1
        maxItems: 3
        items: {type: [string, integer]}
      block: *sides
      shared_bytes:
        description: A formula for the bytes of dynamic shared memory.
        type: [string, integer]
        default: 0
    items:
      type: object
      additionalProperties: false
      required: [grid]
      properties: *launch
  problems: &problems
    description: The problems to tune for. Each states every size, and may state `dtype` and `calls`. A problem without `dtype` is tuned in all of the op's types.
    type: array
    minItems: 1
    items: &problem
      type: object
      properties:
        dtype: {type: string}
      additionalProperties: {type: integer, minimum: 1, maximum: 9223372036854775807}
  emulator_problems:
    <<: *problems
    description: Small problems that replace `problems` in the emulator.
  probes:
    description: The sizes that every instance is verified on. The default is a set of small, ragged sizes.
    type: array
    items: *problem
    default: []
  tolerance:
    <<: *tolerance
    description: The error that is allowed in addition to the final rounding. It is relative to the sum of the element's magnitude and the output's mean magnitude.
    default: 2.0e-5
  magnitudes:
    description: The unusual magnitudes of inputs that every instance is also verified on.
    type: [array, string]
    items: {type: string, enum: [large, tiny, mixed]}
    default: [large, tiny, mixed]
  flops:
    description: The number of operations in one call, as a formula of the sizes. The report divides it by the time.
    type: [string, integer]
    default: 0
