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
      lds: [swizzled, padded]
      stages: [1, 2, 3, 4]
      split_k: [1, 2, 4, 8, 32]
      group_m: [1, 8]
      transpose: [false, true]
      interleave: [false, true]
      by_die: [false, true]
      prefetch: [false, true]
      pingpong: [false, true]
      direct_to_lds: [false, true]
    constraints:
      dies_matter_at_full_speed: not by_die or vector * element_bytes == 16
      only_fp4_needs_the_deepest_tiles: tile_k <= 128 or dtype == 'fp4'
  skinny:  # tried only on problems with at most 16 rows
    weight: 0.5
    axes:
      tile_n: [16, 32, 64]
      tile_k: [64, 128, 256, 512]
      warp_k: [1, 2, 4, 8, 16]
      split_k: [1, 2, 4, 8]
      streaming: [false, true]
  hopper:
    weight: 9
    axes:
      tile_m: [64, 128, 192, 256]
      tile_n: [16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96, 104, 112, 120, 128, 136,
               144, 152, 160, 168, 176, 184, 192, 200, 208, 216, 224, 232, 240, 248, 256]
      tile_k: [64, 128, 256, 512]
      consumers: [1, 2, 3]
      pingpong: [false, true]
      swap: [false, true]
      cluster_m: [1, 2]
      cluster_n: [1, 2]
      cluster_k: [1, 2, 3, 4]
      split_k: [1, 2, 4, 8, 16, 32]
      blocks_per_cu: [1, 2]
      group_m: [8]
  ck:  # searched only if the config sets `kernels` to ck or both
    axes:
      tile_m: [32, 64, 128, 192, 256]
      tile_n: [64, 128, 192, 256]
      tile_k: [32, 64, 128, 256]
      warp_m: [1, 2, 4]
      warp_n: [1, 2, 4]
      warp_k: [1]
      warp_tile_m: [16, 32]
      warp_tile_n: [16, 32]
      warp_tile_k: [8, 16, 32, 64, 128]
      pipeline: [mem, compv3, compv4]
      epilogue: [cshuffle, default]
      scheduler: [intrawave, interwave]
      pad_m: [false]
      pad_n: [false]
      pad_k: [false]
      persistent: [false, true]
