# An auto-encoder, then a WGAN-GP on its latent codes. See docs/completion.md.
task: generate
any_pose: false
