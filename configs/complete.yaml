# The recipe of the bundled completion weights. See docs/completion.md.
task: complete
steps: 6000
