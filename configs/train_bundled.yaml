# The first stage of the bundled weights; docs/model-card.md has the commands.
steps: 4400
rounds: 1
validate_every: 200
