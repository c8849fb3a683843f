$schema: https://json-schema.org/draft/2020-12/schema
title: tiletune config
type: object
additionalProperties: false
properties:
  min_version:
    description: The oldest version of tiletune that may read this config, such as 0.1.0.
    type: string
  run:
    description: The run's name, which also seeds the search. The default is today's UTC date.
    type: string
    pattern: '^[A-Za-z0-9][A-Za-z0-9._+-]{0,99}\Z'
    $comment: up to 100 letters, digits and . _ + -, starting with a letter or a digit
  target:
    description: >-
      One target, or a list of targets. The targets are gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1102, gfx1150,
      gfx1151, gfx1200, gfx1201, gfx1250, sm_80, sm_86, sm_89, sm_90, sm_100 and sm_120. To emulate an AMD target, put
      `emu-` before its name. The default is the fastest visible GPU, or emu-gfx942 if none is a target. On a cluster,
      this key is required.
    type: [string, array]
    items: {type: string}
    minItems: 1
  budget:
    description: The number of new instances to try on each target, the name of a tier, or a time such as `90s`, `20min` or `2h`. The default is the tier `daily`, or the tier `emulator` in the emulator.
    type: [integer, string]
    minimum: 0
  ops:
    description: The ops to tune. The default is every op that the shapes need. If you name an op that your shape files have no shapes for, it is tuned on its default shapes. `routed_gemm` has none.
    type: [string, array]
    items: {type: string}
    minItems: 1
  custom_ops:
    description: The folder of a custom op, or a list of such folders.
    type: [string, array]
    items: {type: string}
  shapes:
    description: >-
      One shape file or log, or a list of them. The default is gemm-suite.csv and ops-suite.csv from config/shapes/.
      In the emulator, it is gemm-small.csv and ops-small.csv.
    type: [string, array]
    items: {type: string}
    minItems: 1
  dtype:
    description: The type to use for shapes that do not state a type.
    type: string
  out_dtype:
    description: The output type to use for shapes that do not state an output type.
    type: string
  scales:
    description: The kind of scales to use for shapes that do not state their scales.
    enum: [none, tensor, row, block, mx, channel, group32, group64, group128]
  layout:
    description: The layout to use for shapes that do not state a layout.
    enum: [rcr, rrr, crr, ccr, rcc, rrc, crc, ccc]
    default: rcr
  max_problems:
    description: The maximum number of problems that a run tunes. The default is 500, or 100 in the emulator.
    type: integer
    minimum: 1
    maximum: 10000
  tensile:
    description: A Tensile tuning config to take the sizes and GlobalParameters from. The other keys of your config override its settings.
    type: string
  tiers:
    description: Named budgets. The tiers that you define are added to the default ones. A budget of `all` means every feasible instance.
    type: object
    additionalProperties:
      type: [integer, string]
      minimum: 0
      pattern: ^all$
      $comment: a whole number or `all`
    default: {daily: 8000, weekly: all, emulator: 32}
  max_instances:
    description: The maximum number of new instances for each op, by the op's name. Budget that an op cannot use goes to the other ops.
    type: object
    additionalProperties: {type: integer, minimum: 0}
    default: {}
  rounds:
    description: The number of rounds that the budget is spent in. By default it depends on the budget, up to 12. The default is 1 on a host that has neither the target's GPU nor a cluster, and in the emulator unless the budget is a time.
    type: integer
    minimum: 1
    maximum: 64
  seed:
    description: The search's seed. By default it is derived from the run's name and the target.
    type: integer
    minimum: 0
  instances:
    description: The chosen_instances.json of another run. This run then tries exactly those instances, and does not search.
    type: string
  search:
    type: object
    additionalProperties: false
    properties:
      method:
        description: "`guided` learns from measurements. `coverage` ignores them and spreads its picks evenly over the space, which suits a regression test."
        enum: [guided, coverage]
        default: guided
      explore:
        description: The fraction of each guided round that is picked by coverage.
        type: number
        exclusiveMinimum: 0
        maximum: 1
        default: 0.1
      floor:
        description: >-
          The fraction of an op's starting share that is split evenly over its types and layouts. The rest is split in
          proportion to their call-weighted time. The same fraction of a type's picks is split evenly over its problems.
        type: number
        exclusiveMinimum: 0
        maximum: 1
        default: 0.3
      shares:
        description: With `moving`, each round of a guided search spends its instances on the ops, types and families that have the most left to gain. With `fixed`, the op weights hold throughout.
        enum: [moving, fixed]
        default: moving
      least_share:
        description: The fraction of its starting share of the budget that each op, type and family keeps while the shares move.
        type: number
        minimum: 0
        maximum: 1
        default: 0.05
  op_weights:
    description: The file that splits the budget over ops, in CK Tile Engine's format.
    type: string
    default: config/op_weights.json
  spaces:
    description: The search space file for each op, by the op's name. It may be in our format or in Tile Engine's. The default is `config/spaces/<op>.yaml`.
    type: object
    additionalProperties: {type: string}
    default: {}
  kernels:
    description: >-
      One source of kernels, or a list of them. `tiletune` means our own kernels, `ck` means CK Tile's for
      gemm_universal, and `both` means those two. `vendor` means the solutions of hipBLASLt, rocBLAS or cuBLASLt.
    type: [string, array]
    items: &source {enum: [tiletune, ck, both, vendor]}
    minItems: 1
    if: {type: string}
    then: *source
    default: tiletune
  vendor:
    type: object
    additionalProperties: false
    properties:
      path:
        description: >-
          The folder that holds the vendor's shared libraries, or `pytorch` for those that the installed PyTorch uses.
          The default is the toolkit's.
        type: string
      solutions:
        description: The number of new solutions that a run tries on each problem, from each vendor library.
        type: [integer, string]
        minimum: 0
        pattern: ^all$
        $comment: a whole number or `all`
        default: 256
  ck:
    type: object
    additionalProperties: false
    properties:
      path:
        description: The path of a checkout of Composable Kernel.
        type: string
      flags:
        description: Additional compiler flags for CK's kernels, as a list or as one string.
        type: [array, string]
        items: {type: string}
        default: -mllvm -enable-post-misched=0 -mllvm --lsr-drop-solution=1
      memory_mb:
        description: The memory in MB to reserve for one compiler call, in a run that has a CK checkout.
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
    description: Whether the run times stored instances again, up to the budget, instead of searching. It also times every row of the library again.
    type: boolean
    default: false
  redo:
    description: The stages to run again even if their results are stored. Unlike with `retime`, the run still searches for new instances.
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
    description: The maximum number of GPUs that a run uses at once.
    <<: &count_or_all
      type: [integer, string]
      minimum: 1
      pattern: ^all$
      $comment: a whole number or `all`
      default: all
  retries:
    description: How many times a failed compile or benchmark job is tried again.
    type: integer
    minimum: 0
    maximum: 100
    default: 2
  cluster:
    type: object
    additionalProperties: false
    properties:
      compile:
        description: The Slurm settings for jobs that need no GPU.
        type: object
        additionalProperties: false
        properties: &nodes
          partition: &word
            description: The Slurm partition. The default is the cluster's default partition.
            type: string
            pattern: '^[\w.+@(\[][\w.+@,&|*()\[\]-]*\Z'
            $comment: letters, digits and Slurm's own signs, without spaces
          account: {<<: *word, description: The Slurm account.}
          qos: {<<: *word, description: The Slurm quality of service.}
          constraint: {<<: *word, description: The features that a node must have.}
          minutes: {description: A job's time limit in minutes. The default is 120., type: integer, minimum: 1}
      benchmark:
        description: The Slurm settings for each target's benchmark jobs, by the target's name.
        type: object
        default: {}
        additionalProperties:
          type: object
          additionalProperties: false
          properties:
            <<: *nodes
            gpu_model:
              description: The GPU model to request, if the partition has several models.
              type: string
              pattern: '^[A-Za-z0-9_.]+\Z'
              $comment: letters, digits, dots and underscores
  compilers:
    description: The compilers. `hipcc` builds for AMD, `nvcc` for NVIDIA, and `cxx` for the emulator.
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
            description: Additional compiler flags, as a list or as one string.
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
        description: The time limit for one compiler call, in seconds.
        type: number
        exclusiveMinimum: 0
        maximum: 86400
        default: 600
      memory_mb:
        description: The memory in MB to reserve for one compiler call.
        type: integer
        minimum: 1
        default: 1500
      jobs:
        description: The maximum number of compiler calls that run at once.
        <<: *count_or_all
  benchmark:
    type: object
    additionalProperties: false
    properties:
      timeout_s:
        description: The time limit for one launch of one kernel, in seconds. For a sample of many launches, their expected time is added to the limit. Time during which a scheduler suspends the job does not count.
        type: number
        exclusiveMinimum: 0
        maximum: 86400
        default: 60
      skip_ratio:
        description: >-
          An instance is timed on a problem if its estimated cost there is within this factor of the lowest estimate in
          its family. 0 turns the estimates off. The search then does not use them, and each instance is timed on all
          problems that it supports.
        type: number
        anyOf: [{const: 0}, {minimum: 1}]
        $comment: 0, or a number from 1 up
        default: 1.3
      allow_spills:
        description: Whether a kernel that spills registers is timed, and so may win.
        type: boolean
        default: false
      best_share:
        description: An alternative to skip_ratio. Each problem is timed on this fraction of the instances, taking those with the lowest estimated cost.
        type: number
        minimum: 0
        maximum: 1
      finalists:
        description: The number of kernels that go on from each problem's screen to its final comparison. Where `gemm_streamk` competes with `gemm_universal`, the best kernel of each op goes on too.
        type: integer
        minimum: 1
        default: 3
      min_fill:
        description: An instance is not timed on a problem if partly filled tiles and a partly filled last wave leave it using less than this fraction of the device. If no instance reaches the fraction, those that come closest are timed.
        type: number
        minimum: 0
        maximum: 1
        default: 0
      max_workspace_mib:
        description: The workspace limit in MiB. A kernel that needs more for a problem is `unsupported` on that problem. Our own kernels never ask for more than 256.
        type: number
        minimum: 0
        default: 256
      rank_by:
        description: "`device` ranks kernels by time. `compute_unit` ranks them by time multiplied by the fraction of compute units that they occupy, which suits a GPU that runs other work at the same time."
        enum: [device, compute_unit]
        default: device
      stop_on_failure:
        description: Whether a kernel's failure makes the run fail. `at_once` stops the run immediately. `at_end` makes it fail after the merge and the report.
        enum: [never, at_end, at_once]
        default: never
      data:
        description: The input values that kernels are timed on. `uniform` is between -1 and 1, and `integers` is between -3 and 3. Probes and finalists are always verified on normally distributed values too.
        enum: [normal, uniform, integers, sine, zeros, ones]
        default: normal
      data_seed:
        description: The seed for all input values. By default the inputs differ every time.
        type: integer
        minimum: 0
      verify_elements:
        description: The approximate number of elements of each output that the screen checks. For probes and finalists, all elements are always checked.
        type: [integer, string]
        minimum: 1
        pattern: ^all$
        $comment: a whole number or `all`
        default: all
      bounds_check:
        description: Whether the screen checks that the guard regions and the inputs were not written. For probes and finalists, this is always checked.
        type: boolean
        default: true
      verify_inputs:
        description: The number of sets of fresh inputs on which each finalist is verified.
        type: integer
        minimum: 1
        maximum: 1000
        default: 3
      winner_launches:
        description: The number of verified launches in each winner's stress test. The inputs are replaced after every eight launches.
        type: integer
        minimum: 0
        maximum: 100000
        default: 32
      warm_up_s:
        description: The seconds of untimed work before a screen and before each interleaved comparison. A brief warm-up takes 15% of it. The default is 0.3, or 0 in the emulator.
        type: number
        minimum: 0
        maximum: 3600
      warm_ups:
        description: The number of untimed samples of each kernel on each problem, in addition to the one that is verified.
        type: integer
        minimum: 0
        maximum: 100000
        default: 0
      screen_samples:
        description: The number of samples of each kernel in the screen.
        type: integer
        minimum: 1
        default: 3
      slow_ratio:
        description: The screen stops sampling a kernel whose time is more than this multiple of the best time so far. 0 turns this off.
        type: number
        anyOf: [{const: 0}, {minimum: 1}]
        $comment: 0, or a number from 1 up
        default: 1.25
      final_samples:
        description: The minimum number of samples of each kernel in the final comparison.
        type: integer
        minimum: 3
        default: 15
      max_samples:
        description: The maximum number of samples of each kernel in the final comparison, which goes on sampling while a confidence interval is wider than `precision`. The default is 60. In the emulator, it equals `final_samples`.
        type: integer
        minimum: 3
      precision:
        description: A final comparison ends when the half-width of every kernel's 95% confidence interval is at most this fraction of its time.
        type: number
        minimum: 0
        default: 0.01
      launches:
        description: The number of launches in one sample. By default it is chosen from the problem's size, and is 1 in the emulator.
        type: integer
        minimum: 1
        maximum: 10000
      spacing:
        description: "`apart` puts an unrelated kernel before each timed launch, as a model does, and takes its time off. With `back_to_back`, a launch may overlap the one before it. The default is `apart` on a GPU, and `back_to_back` in the emulator."
        enum: [back_to_back, apart]
      timer:
        description: "`device` times with device events. `host` reads the host's clock before the launch and after waiting for it."
        enum: [device, host]
        default: device
      cool_down:
        description: The pause after each sample, as a multiple of the sample's length.
        type: number
        minimum: 0
        maximum: 1000
        default: 0
      cache:
        description: "`cold` flushes the cache before each sample, and rotates through copies of the operands. `warm` uses one copy, and runs the sample once untimed before timing it."
        enum: [cold, warm]
        default: cold
      rotating_mib:
        description: The total size in MiB of the operand copies that launches rotate through. The default is 256, or three times the cache's size if that is more.
        type: number
        minimum: 0
        maximum: 1.0e+6
      code_copies:
        description: The number of copies of a kernel's code that its launches rotate through, to keep the instruction cache cold. The vendor library's code cannot be copied.
        type: integer
        minimum: 1
        maximum: 64
        default: 1
      pin_clocks:
        description: The clock at which amd-smi holds the card during timing. Give a frequency in MHz, or the level `high` or `stable_peak`. By default the clocks are not pinned.
        type: [integer, string, boolean]
        anyOf: [{type: integer, minimum: 100}, {enum: [high, stable_peak, "off", "false", "False", false]}]
        $comment: a clock in MHz, `high`, `stable_peak` or `off`
      survey:
        description: >-
          The number of problems in the survey. The survey takes the problems with the most call-weighted time, and times
          their winners on each other's problems. This shows how well the library would serve a shape that was not
          tuned. 0 turns the survey off.
        type: integer
        minimum: 0
        maximum: 1024
        default: 64
      breakpoints:
        description: >-
          The most values of m that are measured between two neighbouring rows of a range of m, which are its tuned
          points and its covering rows. With 0, each such row's kernel serves all values of m down to the next row.
        type: integer
        minimum: 0
        maximum: 64
        default: 32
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
        description: Whether a regression makes the run fail and leaves the library unchanged.
        type: boolean
        default: false
      prune_loss:
        description: Prunes the library to the fewest kernels that increase the call-weighted time by no more than this fraction. By default nothing is pruned.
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
      covering_kernels:
        description: >-
          The most kernels that a library gains for shapes that were not tuned, for each op, type and layout whose cost
          model has been fitted. Each range of m may add as many again. 0 removes them, and so does `merge.prune_loss`.
        type: integer
        minimum: 0
        maximum: 32
        default: 16
      formats:
        description: Additional formats in which to write the logic, next to logic.yaml.
        type: [array, string]
        items: {enum: [json, msgpack]}
        pattern: '^(json|msgpack)\Z'
        $comment: json, msgpack or a list of them
        default: []
