# docs/kernels.md explains the axes. Each family's rules reject the combinations that a target cannot run.
families:
  tiled:
    axes:
      tile_m: [16, 32, 64, 128, 256]
      tile_n: [32, 64, 128, 256]
      tile_k: [16, 32, 64, 128, 256]
      warp_m: [1, 2, 4]
      warp_n: [1, 2, 4]
      warp_tile_m: [16, 32]
      warp_tile_n: [16, 32]
      warp_tile_k: [4, 8, 16, 32, 64, 128]
      vector: [1, 2, 4, 8, 16]
      stages: [1, 2, 3, 4]
      transpose: [false, true]
      prefetch: [false, true]
      direct_to_lds: [false, true]
    constraints:
      one_stage_and_transpose_go_with_prefetch: prefetch or (stages > 1 and not transpose)
      only_fp4_needs_the_deepest_tiles: tile_k <= 128 or dtype == 'fp4'
  hopper:
    weight: 9
    axes:
      tile_m: [64, 128, 192, 256]
      tile_n: [16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256]
      tile_k: [64, 128, 256, 512]
      consumers: [1, 2, 3]
      swap: [false, true]
      cluster_m: [1, 2]
      cluster_n: [1, 2]
      blocks_per_cu: [1, 2]
      pingpong: [false, true]
