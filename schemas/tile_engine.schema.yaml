$schema: https://json-schema.org/draft/2020-12/schema
title: A config of CK's Tile Engine
type: object
additionalProperties: false
required: [tile_config]
properties:
  tile_config:
    type: object
    properties:
      fixed: {description: A reduction's instances. The schema of spaces checks them.}
      combination: {description: A reduction's axes. The schema of spaces checks them.}
    additionalProperties: &axis
      type: [object, array, integer, boolean, string]
      items: &value {type: [integer, boolean, string]}
      additionalProperties: false
      properties:
        values: &values {type: [array, integer, boolean, string], items: *value}
        min: &bound {type: integer, minimum: 1, maximum: 4096}
        max: *bound
        step: *bound
        exclude: *values
  trait_config: {type: object, additionalProperties: *axis}
  k_block_per_cu: {type: integer, minimum: 1, maximum: 32}
  permute_n: {type: boolean}
  test_params: {description: Its problem_sizes are read where the file is given as shapes.}
  problem_size: {description: Its input_shape is read where the file is given as shapes.}
  problem: {description: Not read.}
  multi_d_config: {description: Not read. A shape states its epilogue.}
  group_size_k: {description: Not read.}
