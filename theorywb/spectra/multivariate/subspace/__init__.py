"""Any inputs in any dimension, through operators of finite rank that lie below the kernel."""
