$schema: https://json-schema.org/draft/2020-12/schema
title: tiletune config
type: object
additionalProperties: false
properties:
  min_version:
    description: The oldest tiletune that may read this config, such as 0.1.0.
    type: string
  run:
    description: The run's name, which also seeds the search. By default today's UTC date.
    type: [string, integer]
    pattern: '^[A-Za-z0-9][A-Za-z0-9._+-]{0,99}\Z'
    $comment: up to 100 letters, digits and . _ + -, starting with a letter or a digit
  target:
    description: >-
      One or a list of gfx90a, gfx942, gfx950, gfx1100, gfx1201, sm_80, sm_90, or an AMD one after `emu-`.
      By default the GPU that is found, else emu-gfx942. A cluster needs it.
    type: [string, array]
    items: {type: string}
    minItems: 1
  budget:
    description: New instances for each target, or a tier's name. By default `daily`, and `emulator` in the emulator.
    type: [integer, string]
    minimum: 0
  ops:
    description: The ops to tune, by default all that the shapes need. One that the shape files lack brings its default shapes.
    type: [string, array]
    items: {type: string}
    minItems: 1
  custom_ops:
    description: The folder of an op of your own, or a list of them.
    type: [string, array]
    items: {type: string}
  shapes:
    description: >-
      One shape file or log, or a list. By default config/shapes/gemm-suite.csv and ops-suite.csv, and the two
      -small.csv in the emulator.
    type: [string, array]
    items: {type: string}
    minItems: 1
  dtype:
    description: The type of shapes that state none.
    type: string
  layout:
    description: The layout of shapes that state none.
    enum: [rcr, rrr, crr, ccr, rcc, rrc, crc, ccc]
    default: rcr
  max_problems:
    description: The most problems that a run tunes. By default 500, and 100 in the emulator.
    type: integer
    minimum: 1
    maximum: 10000
  tensile:
    description: A Tensile tuning config, whose sizes and GlobalParameters hold unless keys beside this one differ.
    type: string
  tiers:
    description: Named budgets, which add to these. `all` is every feasible instance.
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
    description: The rounds that the budget is spent in. By default up to 12 with the GPU at hand, and else 1.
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
    description: The file that splits the budget over ops, in CK Tile Engine's format.
    type: string
    default: config/op_weights.json
  spaces:
    description: A search space file for each op, ours or Tile Engine's. By default `config/spaces/<op>.yaml`.
    type: object
    additionalProperties: {type: string}
    default: {}
  kernels:
    description: Whose gemm_universal kernels are searched. `ck` means CK Tile's.
    enum: [tiletune, ck, both]
    default: tiletune
  ck:
    type: object
    additionalProperties: false
    properties:
      path:
        description: A checkout of Composable Kernel.
        type: string
      flags:
        description: Flags to add for its kernels, as a list or as one line.
        type: [array, string]
        items: {type: string}
        default: -mllvm -enable-post-misched=0 -mllvm --lsr-drop-solution=1
      memory_mb:
        description: The memory to reserve for one compiler call, in a run that has a checkout.
        type: integer
        minimum: 1
        default: 4000
  store:
    description: The folder that keeps binaries and results between runs.
    type: string
    pattern: '^[^\x00]+\Z'
    $comment: a folder's name
    default: store
  retime:
    description: Times stored instances again, up to the budget, and every row of the library, in place of a search.
    type: boolean
    default: false
  redo:
    description: Stages to do again even where their results are stored. Unlike with `retime`, the search goes on.
    type: [array, string]
    items: {enum: [benchmark, merge]}
    pattern: '^(benchmark|merge)\Z'
    $comment: benchmark, merge or a list of them
    default: []
  sources_only:
    description: Whether `daily` stops once the sources are written.
    type: boolean
    default: false
  gpus:
    description: The most GPUs that a run uses at once.
    <<: &count_or_all
      type: [integer, string]
      minimum: 1
      pattern: ^all$
      $comment: a whole number or `all`
      default: all
  retries:
    description: How often a failed compile or benchmark job is tried again.
    type: integer
    minimum: 0
    maximum: 100
    default: 2
  cluster:
    type: object
    additionalProperties: false
    properties:
      compile:
        description: Where the jobs go that need no GPU.
        type: object
        additionalProperties: false
        properties: &nodes
          partition: &word
            description: Slurm's partition. By default the cluster's.
            type: [string, integer]
            pattern: '^[\w.+@(\[][\w.+@,&|*()\[\]-]*\Z'
            $comment: letters, digits and Slurm's own signs, without spaces
          account: {<<: *word, description: Slurm's account.}
          qos: {<<: *word, description: Slurm's quality of service.}
          constraint: {<<: *word, description: The features that a node must have.}
          minutes: {description: A job's time limit. By default 120., type: integer, minimum: 1}
      benchmark:
        description: Where each target's benchmark jobs go, by the target's name.
        type: object
        default: {}
        additionalProperties:
          type: object
          additionalProperties: false
          properties:
            <<: *nodes
            gpu_model:
              description: The kind of GPU, where a partition has several.
              type: string
              pattern: '^[A-Za-z0-9_.]+\Z'
              $comment: letters, digits, dots and underscores
  compilers:
    description: The compilers for AMD, for NVIDIA and, as `cxx`, for the emulator.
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
      memory_mb:
        description: The memory to reserve for one compiler call.
        type: integer
        minimum: 1
        default: 1500
      jobs:
        description: The most compiler calls at once.
        <<: *count_or_all
  benchmark:
    type: object
    additionalProperties: false
    properties:
      timeout_s:
        description: Seconds for one launch of one kernel. A sample of many gets their usual time besides. A pause by a scheduler does not count.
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
      allow_spills:
        description: Whether a kernel that spills registers is timed, and so may win.
        type: boolean
        default: false
      best_share:
        description: In place of skip_ratio, each problem times this share of the instances, by their estimates.
        type: number
        minimum: 0
        maximum: 1
      finalists:
        description: The kernels that go on from each problem's screen to its final comparison.
        type: integer
        minimum: 1
        default: 3
      min_fill:
        description: An instance is not timed where its tiles and last wave fill less than this share of the device, unless none fills more.
        type: number
        minimum: 0
        maximum: 1
        default: 0
      max_workspace_mib:
        description: A kernel that needs more workspace for a problem is `unsupported` on it. Ours never ask for more than 256.
        type: number
        minimum: 0
        default: 256
      rank_by:
        description: "`device` ranks by time. `compute_unit` ranks by time multiplied by the share of units kept busy, for a GPU that runs other work too."
        enum: [device, compute_unit]
        default: device
      stop_on_failure:
        description: Whether a kernel's failure fails the run, `at_once`, or `at_end` after the merge and the report.
        enum: [never, at_end, at_once]
        default: never
      data:
        description: The numbers that kernels are timed on, with `uniform` in ±1 and `integers` in ±3. Probes and finalists are also verified on normal ones.
        enum: [normal, uniform, integers, sine, zeros, ones]
        default: normal
      data_seed:
        description: The seed of all inputs. By default they differ every time.
        type: integer
        minimum: 0
      verify_elements:
        description: About how many elements of each output the screen checks. Probes and finalists have all checked.
        type: [integer, string]
        minimum: 1
        pattern: ^all$
        $comment: a whole number or `all`
        default: all
      bounds_check:
        description: Whether the screen checks guard regions and inputs. For probes and finalists, they always are.
        type: boolean
        default: true
      verify_inputs:
        description: The sets of fresh inputs on which each finalist is verified.
        type: integer
        minimum: 1
        maximum: 1000
        default: 3
      winner_launches:
        description: The further launches in which each winner is verified, on fresh inputs for every eight.
        type: integer
        minimum: 0
        maximum: 100000
        default: 32
      warm_up_s:
        description: Seconds of untimed work before a screen and before each race. By default 0.3, and 0 in the emulator.
        type: number
        minimum: 0
        maximum: 3600
      warm_ups:
        description: Untimed samples of each kernel on each problem, beyond the one that is verified.
        type: integer
        minimum: 0
        maximum: 100000
        default: 0
      screen_samples:
        description: Samples of each kernel in the screen.
        type: integer
        minimum: 1
        default: 3
      slow_ratio:
        description: The screen stops sampling a kernel that takes this many times the best so far. 0 turns that off.
        type: number
        anyOf: [{const: 0}, {minimum: 1}]
        $comment: 0, or a number from 1 up
        default: 1.25
      final_samples:
        description: The fewest samples of each kernel in the final comparison.
        type: integer
        minimum: 3
        default: 15
      max_samples:
        description: The most, while an interval is still wide. By default 60, and no more than the fewest in the emulator.
        type: integer
        minimum: 3
      precision:
        description: The half-width of the 95% interval, relative to the time, at which a final comparison ends.
        type: number
        minimum: 0
        default: 0.01
      launches:
        description: Launches in one sample. By default as many as suit the problem, and 1 in the emulator.
        type: integer
        minimum: 1
        maximum: 10000
      timer:
        description: "`device` events, or the `host`'s clock around a launch and a wait."
        enum: [device, host]
        default: device
      cool_down:
        description: The pause after each sample, as a multiple of its length.
        type: number
        minimum: 0
        maximum: 1000
        default: 0
      cache:
        description: "`cold` empties the cache before a sample and rotates the operands. `warm` has one copy, and an untimed replay first."
        enum: [cold, warm]
        default: cold
      rotating_mib:
        description: What the operands' copies span before one is used again. By default 256, or three times the cache if that is more.
        type: number
        minimum: 0
        maximum: 1.0e+6
      code_copies:
        description: Copies of a kernel's code that its launches take in turn, for a cold instruction cache. The vendor's code cannot be copied.
        type: integer
        minimum: 1
        maximum: 64
        default: 1
      pin_clocks:
        description: A clock in MHz, `high` or `stable_peak`, at which amd-smi holds the card. By default off.
        type: [integer, string, boolean]
        anyOf: [{type: integer, minimum: 100}, {enum: [high, stable_peak, "off", "false", "False", false]}]
        $comment: a clock in MHz, `high`, `stable_peak` or `off`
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
