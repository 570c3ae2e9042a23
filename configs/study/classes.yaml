# Five classes: ours, and the first five of a case-blind sort. Then the case-blind ten.
dataset: {name: caltech101, classes: 10}
splits: {repeats: 5, train: 25, test: 25}
methods:
  kmeans: {type: kmeans}
  oob: {type: oob, bootstrap: descriptor}
  tn: {type: tn, bootstrap: descriptor}
sweep:
  dataset.classes:
    - 5
    - [accordion, airplanes, anchor, ant, barrel]
    - [accordion, airplanes, anchor, ant, barrel, bass, beaver, binocular, bonsai, brain]
  classifier.type: [forest, linear]
