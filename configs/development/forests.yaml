# What `caltech5-forests` and `caltech10-forests` were chosen from, on Caltech classes 11 to 40, ten at a time.
dataset: {name: caltech101}
splits: {repeats: 2, train: 25, test: 25}
descriptors: {max_side: 300, enlarge: true, step: 5, sizes: [6, 9, 12, 16], root: true, pca: 16, position: 3}
classifier: {type: forest, trees: 500}
methods:
  kmeans: {type: kmeans}
  kmeans 1200: {type: kmeans, words: 1200}
  kmeans 1+2: {type: kmeans, words: 400, pyramid: [1, 2]}
  kmeans 1+3: {type: kmeans, words: 200, pyramid: [1, 3]}
  oob: {type: oob, depth: null}
  oob all trees: {type: oob, depth: null, panels: 0}
  oob 1+3: {type: oob, depth: null, bins: 6, pyramid: [1, 3]}
  oob 1+2+4: {type: oob, depth: null, bins: 6, pyramid: [1, 2, 4]}
  tn: {type: tn, trees: 10, depth: 10}
  tn full: {type: tn, trees: 10, depth: null, min_leaf: 200}
  tn 1+2+4: {type: tn, trees: 10, depth: 6, pyramid: [1, 2, 4]}
  tn full 1+3: {type: tn, trees: 10, depth: null, min_leaf: 1000, pyramid: [1, 3]}
sweep:
  dataset.classes:
    - [beaver, binocular, bonsai, brain, brontosaurus, buddha, butterfly, camera, cannon, car_side]
    - [ceiling_fan, cellphone, chair, chandelier, cougar_body, cougar_face, crab, crayfish, crocodile, crocodile_head]
    - [cup, dalmatian, dollar_bill, dolphin, dragonfly, electric_guitar, elephant, emu, euphonium, ewer]
