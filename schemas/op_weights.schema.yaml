$schema: https://json-schema.org/draft/2020-12/schema
title: Op weights, in CK Tile Engine's format
type: object
additionalProperties: false
required: [weights]
properties:
  version: {type: [string, number]}
  description: {type: string}
  weights:
    description: Each op's share of the budget, relative to the other ops that are tuned.
    type: object
    additionalProperties: {type: number, minimum: 0, maximum: 1.0e+12}
