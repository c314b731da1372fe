# A factored third-order machine: hidden units gate how the upper and lower halves of a digit agree.
!obj:mfng.Trainer {
  dataset: !obj:mfng.datasets.MNIST {which_set: train},
  model: !obj:mfng.FactoredThirdOrder {layer_sizes: [392, 392, 50], factors: 100},
  negative_phase: !obj:mfng.PersistentChains {chains: 128, steps: 3},
  direction: !obj:mfng.NaturalGradient {damping: 0.3},
  learning_rate: 0.01,
  batch_size: 128,
  epochs: 3,
  seed: 1,
}
