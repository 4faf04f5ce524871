"""What runs inside a transaction.

A store may undo an operation and run it again, or run it on another thread. So an operation awaits nothing but its
transaction, and keeps nothing outside itself but its result.
"""
