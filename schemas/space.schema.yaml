$schema: https://json-schema.org/draft/2020-12/schema
title: An op's search space
type: object
additionalProperties: false
required: [families]
properties:
  families:
    description: The kernel families to search, by name.
    type: object
    minProperties: 1
    additionalProperties:
      type: object
      additionalProperties: false
      properties:
        weight:
          description: The family's share of the budget, relative to the others that run on the target. By default 1.
          type: number
          minimum: 0
          maximum: 1.0e+12
        axes:
          description: The values of each axis, to be combined. An axis that has a default may be left out.
          type: object
          additionalProperties:
            type: [object, array, integer, boolean, string]
            minItems: 1
            items: &value {type: [integer, boolean, string]}
            additionalProperties: false
            properties:
              values: &values {type: [array, integer, boolean, string], items: *value}
              min: &bound {type: integer, minimum: 1, maximum: 4096}
              max: *bound
              step: *bound
              exclude: *values
        instances:
          description: Single instances, which are tried besides the combinations and need not meet the constraints.
          type: array
          items: {type: object, additionalProperties: *value}
        constraints:
          description: Conditions on the combinations, such as `tile_m <= tile_n`. In a set of keys, each has a name.
          type: [object, array, string]
          additionalProperties: {type: string}
          items: {type: string}
