# The settings that the retrieval paper leaves open, each varied alone on Corel classes 6 to 10. Few training images
# keep the errors far enough from zero to tell settings apart. For Oxford's flowers, add
#   --set "dataset={path: FLOWERS17, look_alikes: false}"
dataset: {name: corel1k, classes: [elephants, flowers, horses, mountains, food]}
splits: {repeats: 20, train: 8, test: 75}
classifier: {type: forest, trees: 500}
methods:
  defaults: {type: global}
  size 96: {type: global, size: 96}
  size 128: {type: global, size: 128}
  haar: {type: global, wavelet: haar}
  regions 3×3: {type: global, regions: [3, 3]}
  regions 5×5: {type: global, regions: [5, 5]}
  regions 8×4: {type: global, regions: [8, 4]}
  bins 8×3×3: {type: global, colour_bins: [8, 3, 3]}
  bins 16×4×2: {type: global, colour_bins: [16, 4, 2]}
  bins 16×4×8: {type: global, colour_bins: [16, 4, 8]}
  bins 24×6×4: {type: global, colour_bins: [24, 6, 4]}
  gabor 4×4: {type: global, scales: 4, orientations: 4}
  gabor 6×8: {type: global, scales: 6, orientations: 8}
  threshold 5: {type: global, edge_threshold: 5}
  threshold 22: {type: global, edge_threshold: 22}
