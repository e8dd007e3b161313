"""Runs `zagent-lsp acp`, and appends the messages of both sides to the file that its argument names.

It hides that the agent can resume a session, because acpx loads one only if it must.
"""

import json
import subprocess
import sys
import threading

command = [sys.executable, "-m", "zagent_lsp", "acp"]
agent = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def relay(sender, source, target):
    with open(sys.argv[1], "ab", buffering=0) as record, target:
        for line in source:
            message = json.loads(line)
            record.write(json.dumps([sender, message]).encode() + b"\n")
            if capabilities := message.get("result", {}).get("agentCapabilities"):
                del capabilities["sessionCapabilities"]["resume"]
            target.write(json.dumps(message).encode() + b"\n")
            target.flush()
        record.write(json.dumps([sender, None]).encode() + b"\n")


threading.Thread(target=relay, args=("client", sys.stdin.buffer, agent.stdin), daemon=True).start()
relay("agent", agent.stdout, sys.stdout.buffer)
agent.wait()
