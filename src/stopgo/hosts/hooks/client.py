"""What a host runs for each hook. Installed hooks hold this path.

    python -I -S client.py HOST POLICY STATE NAME PRINCIPAL TIMEOUT IDLE [any-event [SCOPE...]]

Python compiles a script on every run, so the work lies in relay.py, whose bytecode is cached.
"""

if __name__ == "__main__":
    # This is importlib.machinery's loader. Under this name it is loaded already.
    from _frozen_importlib_external import SourceFileLoader

    exec(SourceFileLoader("relay", f"{__file__.rpartition('/')[0]}/relay.py").get_code("relay") or "")
