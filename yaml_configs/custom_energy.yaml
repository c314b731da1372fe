# The model of docs/tutorial.md. Its class is in low_rank.py, beside this file.
!obj:mfng.Trainer {
  dataset: !obj:mfng.datasets.MNIST {which_set: train},
  model: !obj:low_rank.SmallFactors {visible: 784, hidden: 64, rank: 16},
  direction: !obj:mfng.NaturalGradient {damping: 0.1},
  learning_rate: 0.01,
  epochs: 2,
  seed: 1,
}
