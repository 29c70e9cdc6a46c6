# Completion on the PCN data set, in its own frame, to 16,384 points. It is sized for a GPU.
task: complete
any_pose: false
branching: [4, 4, 4, 4, 4, 4, 4]
width: 1024
input_points: 2048
loss_points: 2048
batch: 32
learning_rate: 0.001
steps: 200000
validate_every: 5000
