# An RBM on MNIST binarized by sampling, the literature's benchmark. It needs the grey pixels:
# --set dataset.path=FOLDER, with MNIST's IDX files. See docs/speed.md, which also says
# how to turn a test set whose digits are stored by columns.
!obj:mfng.Trainer {
  dataset: !obj:mfng.datasets.MNIST {which_set: train, binarize: sample, path: null},
  model: !obj:mfng.DBM {layer_sizes: [784, 500], weight_scale: 0.05, hidden_bias: -3},
  negative_phase: !obj:mfng.PersistentChains {chains: 192, steps: 6, marginalize: true},
  direction: !obj:mfng.KroneckerNaturalGradient {damping: 0.12, rank: 40},
  learning_rate: 0.1,
  schedule: !obj:mfng.Linear {warmup: 0.02, power: 1.5},
  max_kl: 40,
  l2: 2e-5,
  batch_size: 256,
  time_budget: 1000,
  seed: 1,
}
