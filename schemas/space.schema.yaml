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
      required: [axes]
      properties:
        weight:
          description: The family's share of the budget, relative to the others that run on the target. By default 1.
          type: number
          minimum: 0
          maximum: 1.0e+12
        axes:
          description: A value or a list of values for each axis. An axis that has a default may be left out.
          type: object
          additionalProperties:
            type: [array, integer, boolean, string]
            minItems: 1
            items:
              type: [integer, boolean, string]
