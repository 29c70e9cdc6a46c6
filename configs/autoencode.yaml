# Auto-encoding of aligned shapes. See docs/completion.md.
task: autoencode
any_pose: false
