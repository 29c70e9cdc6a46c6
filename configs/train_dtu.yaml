# DTU as prepared for MVSNet, on a GPU:
#   python tools/train.py --config configs/train_dtu.yaml --data DTU --out runs/dtu
steps: 30000
rounds: 3
batch: 8
height: 224
width: 288
label_size: 320
validate_every: 1000
