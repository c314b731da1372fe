# The centered DBM of Montavon and Müller (2012), section 5, with the best bias of their Table 2.
# Offsets start at sigm(hidden_bias); set model.hidden_offset for their uncentered settings.
!obj:mfng.Trainer {
  dataset: !obj:mfng.datasets.MNIST {which_set: train},
  model: !obj:mfng.DBM {layer_sizes: [784, 400, 100], weight_scale: 0, hidden_bias: -2},
  positive_phase: !obj:mfng.Gibbs {steps: 5},
  negative_phase: !obj:mfng.PersistentChains {chains: 25, steps: 1},
  direction: !obj:mfng.SML {},
  centering: fixed,
  learning_rate: 0.0125,  # their 0.0005 on the sum over a batch; ours applies to the mean
  schedule: !obj:mfng.Constant {},
  averaging: 10,
  batch_size: 25,
  epochs: 10,
  seed: 1,
}
