"""The rules that the state machine and the operations go by. Each stands here once."""
