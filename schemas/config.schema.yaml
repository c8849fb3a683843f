$schema: https://json-schema.org/draft/2020-12/schema
title: tiletune config
type: object
additionalProperties: false
properties:
  run:
    description: The run's name, which also seeds the search. By default today's UTC date.
    type: [string, integer]
    pattern: '^[A-Za-z0-9][A-Za-z0-9._+-]{0,99}\Z'
    $comment: up to 100 letters, digits and . _ + -, starting with a letter or a digit
  target:
    description: One target or a list. By default the GPU that is found, else emu-gfx942.
    type: [string, array]
    items: {type: string}
    minItems: 1
  budget:
    description: New instances for each target, or a tier's name. By default `daily`, and `emulator` in the emulator.
    type: [integer, string]
    minimum: 0
  ops:
    description: The ops to tune. By default all.
    type: [string, array]
    items: {type: string}
    minItems: 1
  shapes:
    description: One GEMM shape file or a list. By default the suite, and small shapes in the emulator.
    type: [string, array]
    items: {type: string}
    minItems: 1
  tiers:
    description: Named budgets. `all` is every feasible instance.
    type: object
    additionalProperties:
      type: [integer, string]
      minimum: 0
      pattern: ^all$
      $comment: a whole number or `all`
    default: {daily: 8000, weekly: all, emulator: 32}
  max_instances:
    description: The most new instances for each op. What an op cannot use goes to the others.
    type: object
    additionalProperties: {type: integer, minimum: 0}
    default: {}
  rounds:
    description: The rounds that the budget is spent in. By default up to 8 on a host with the GPU, and else 1.
    type: integer
    minimum: 1
    maximum: 64
  seed:
    description: The search's seed. By default it comes from the run's name and the target.
    type: integer
    minimum: 0
  instances:
    description: Another run's chosen_instances.json, whose instances are tried in place of a search.
    type: string
  search:
    type: object
    additionalProperties: false
    properties:
      method:
        description: "`guided` learns from measurements. `coverage` only fills the space, as a regression test wants."
        enum: [guided, coverage]
        default: guided
      explore:
        description: The share of each guided round that goes to coverage.
        type: number
        exclusiveMinimum: 0
        maximum: 1
        default: 0.1
      floor:
        description: The share of an op's budget that is split evenly over its types and layouts. The rest follows time.
        type: number
        exclusiveMinimum: 0
        maximum: 1
        default: 0.3
  op_weights:
    description: The file that splits the budget over ops.
    type: string
    default: config/op_weights.json
  spaces:
    description: A search space file for each op. By default config/spaces/<op>.yaml.
    type: object
    additionalProperties: {type: string}
    default: {}
  store:
    description: The folder that keeps binaries and results between runs.
    type: string
    minLength: 1
    default: store
  compilers:
    type: object
    additionalProperties: false
    properties:
      hipcc: &compiler
        type: object
        additionalProperties: false
        properties:
          path:
            description: The compiler, as a path or as a name on PATH.
            type: string
          flags:
            description: Flags to add, as a list or as one line.
            type: [array, string]
            items: {type: string}
            default: []
      nvcc: *compiler
      cxx: *compiler
  compile:
    type: object
    additionalProperties: false
    properties:
      timeout_s:
        description: Seconds for one compiler call.
        type: number
        exclusiveMinimum: 0
        maximum: 86400
        default: 600
  benchmark:
    type: object
    additionalProperties: false
    properties:
      timeout_s:
        description: Seconds for one verification or one sample of one kernel.
        type: number
        exclusiveMinimum: 0
        maximum: 86400
        default: 60
      skip_ratio:
        description: >-
          An instance is timed on the problems where its estimated cost is within this factor of the lowest in its
          family. 0 turns the estimates off, for the search too, and times it on all that it supports.
        type: number
        anyOf: [{const: 0}, {minimum: 1}]
        $comment: 0, or a number from 1 up
        default: 1.3
      finalists:
        description: The kernels that go on from each problem's screen to its final comparison.
        type: integer
        minimum: 1
        default: 3
      final_samples:
        description: Samples of each kernel in the final comparison.
        type: integer
        minimum: 3
        default: 15
      survey:
        description: >-
          On this many problems, those with the most call-weighted time, each of their winners is timed too. That shows
          how well the library would serve a shape that it lacks. 0 turns it off.
        type: integer
        minimum: 0
        maximum: 1024
        default: 64
  merge:
    type: object
    additionalProperties: false
    properties:
      min_gain:
        description: The fraction of the incumbent's time that a challenger must save to replace it.
        type: number
        minimum: 0
        exclusiveMaximum: 1
        default: 0.01
      regression_loss:
        description: The fraction by which a stale row must have slowed, beyond the noise, to count as a regression.
        type: number
        minimum: 0
        default: 0.05
      fail_on_regression:
        description: Whether a regression fails the run, and leaves the library as it was.
        type: boolean
        default: false
      prune_loss:
        description: Keeps the fewest kernels that lose no more than this fraction of call-weighted time. By default off.
        type: number
        minimum: 0
        exclusiveMaximum: 1
  library:
    type: object
    additionalProperties: false
    properties:
      distance:
        description: The rule that finds a row for a shape that was not tuned.
        enum:
          [TileFit, Equality, Range, Euclidean, Manhattan, Ratio, JSD, Random,
           GridBased, GridBased_kdtree, GridBased2024, GridBased2024_kdtree]
        default: TileFit
      formats:
        description: Further forms of logic.yaml to write beside it.
        type: [array, string]
        items: {enum: [json, msgpack]}
        pattern: '^(json|msgpack)\Z'
        $comment: json, msgpack or a list of them
        default: []
