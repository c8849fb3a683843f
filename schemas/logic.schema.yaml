$schema: https://json-schema.org/draft/2020-12/schema
title: A library's logic
type: object
additionalProperties: false
required: [version, target, distance, rows, kernels]
properties:
  version:
    description: A file of version 1 is migrated before it is checked.
    const: 2
  target: {type: string}
  distance:
    description: The rule that finds a row for a shape that has none.
    type: string
  rows:
    type: array
    items:
      type: object
      additionalProperties: false
      required: [problem, kernel, time_us, noise, run, device, protocol, compiler, build]
      properties:
        problem: &problem
          type: object
          additionalProperties: false
          required: [op, dtype, layout, sizes, alignment, beta_zero]
          properties:
            op: &identifier
              type: string
              pattern: '^[a-z][a-z0-9_]*\Z'
              $comment: small letters, digits and _
            dtype: *identifier
            b_dtype: &optional_type
              <<: *identifier
              description: As in a shape file. It is left out at its default.
            out_dtype: *optional_type
            scales: *optional_type
            layout: *identifier
            sizes:
              description: The size of each of the op's dimensions, by its name.
              type: object
              additionalProperties: {type: integer, minimum: 1, maximum: 9223372036854775807}
            alignment:
              description: The bytes that the lines of A and B start and end on.
              enum: [1, 2, 4, 8, 16]
            beta_zero: {type: boolean}
            epilogue:
              description: The epilogue ops in the order in which they apply, if there are any.
              type: array
              items: {enum: [add, multiply, bias, relu, gelu, silu, swiglu, geglu, clamped_swiglu]}
            expert_load:
              description: Each expert's share of the rows while the kernel was timed, if a shape file stated it. [1] means even shares.
              type: array
              items: {type: integer, minimum: 0, maximum: 9223372036854775807}
        kernel: &kernel
          type: string
          pattern: '^[a-z][A-Za-z0-9_]*\Z'
          $comment: letters, digits and _
        time_us: {type: number, exclusiveMinimum: 0}
        noise:
          description: The standard error of time_us, relative to it.
          type: number
          minimum: 0
        vendor_us:
          description: The vendor library's time in the same comparison, if it was there.
          type: [number, "null"]
        vendor_noise:
          description: The standard error of vendor_us, relative to it. Without it, the row is no evidence of a win.
          type: [number, "null"]
          minimum: 0
        vendor:
          description: The library that gave vendor_us, and its version.
          type: string
        vendor_missed_tolerance:
          description: Whether that library's result missed the tolerance that our kernels must meet.
          type: boolean
        run: {type: string}
        device:
          description: The card's model.
          type: string
        driver:
          description: The driver's version. The emulator has none.
          type: string
        protocol:
          description: How the time was taken. Times from different protocols are never compared.
          type: string
        rank_by:
          description: The config's benchmark.rank_by when the kernel won, unless that was `device`.
          enum: [device, compute_unit]
        spacing:
          description: The config's benchmark.spacing when the row was timed, unless that was `back_to_back`.
          enum: [back_to_back, apart]
        compiler: {type: string}
        build:
          description: A digest of the headers, compiler and flags that the kernel was verified with.
          type: string
        challengers:
          description: Kernels from an offline merge, which the next run times against this one.
          type: array
          items: *kernel
        solutions:
          description: The best verified solution of each vendor library that was searched, from the same comparison.
          type: array
          items:
            type: object
            additionalProperties: false
            required: [library, version, numbers, time_us, noise]
            properties:
              library: {enum: [cublasLt, hipblaslt, rocblas]}
              version:
                description: The build of the library for which the numbers hold.
                type: string
              numbers:
                description: The solution's index, or cuBLASLt's nine settings. It is empty for the library's default.
                type: array
                items: {type: integer, minimum: -2147483648, maximum: 2147483647}
              time_us: {type: number, exclusiveMinimum: 0}
              noise: {type: number, minimum: 0}
              default_us:
                description: The time of the library's own choice.
                type: [number, "null"]
              default_noise: {type: [number, "null"], minimum: 0}
        purpose:
          description: Why the row is there, unless a run was asked to tune its problem.
          enum: [workload, breakpoint, covering]
  ranges:
    description: Each is its problem with any m from least_m up to its own. A call inside one gets the next larger row.
    type: array
    items:
      type: object
      additionalProperties: false
      required: [problem, least_m]
      properties:
        problem: *problem
        least_m: {type: integer, minimum: 1, maximum: 9223372036854775807}
  ops:
    description: The definition of each op of the user's own that has rows. It is generated, and the digest guards it.
    type: object
    propertyNames: *identifier
    additionalProperties:
      type: object
      additionalProperties: false
      required: [digest, definition]
      properties:
        digest: {type: string}
        definition: {type: object}
  kernels:
    type: object
    propertyNames: *kernel
    additionalProperties:
      type: object
      additionalProperties: false
      required: [op, dtype, layout, family, parameters]
      properties:
        op: *identifier
        dtype: *identifier
        b_dtype: *optional_type
        out_dtype: *optional_type
        scales: *optional_type
        layout: *identifier
        family: *identifier
        parameters:
          description: Those that are not at their default, so that a new axis changes no file.
          type: object
          additionalProperties:
            type: [integer, boolean, string]
            pattern: '^[A-Za-z][A-Za-z0-9_]*\Z'
            $comment: letters, digits and _
        cost_factors:
          description: >-
            What a fit to the kernel's times multiplies the terms of the dispatcher's cost model by: k-iterations, main
            memory, stores, Stream-K fix-ups, the split-K workspace, the launch, rereads, and Stream-K's staggered rereads.
            The last two are 1 if they are absent.
          type: array
          minItems: 6
          maxItems: 8
          items: {type: number, minimum: 1.0e-9, maximum: 1.0e+9}
