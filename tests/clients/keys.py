"""Stores and tokens as operators make them, with openssl and keytool."""

import base64
import json
import shlex
import subprocess
import time

PASSWORD = "store-secret"
CURVE = "ec -pkeyopt ec_paramgen_curve:P-256"
LEAF = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:false -addext subjectAltName=IP:127.0.0.1"
KEYTOOL = "keytool -J-XX:TieredStopAtLevel=1 -noprompt"

COMMANDS = f"""
openssl req -x509 -newkey {CURVE} -nodes -subj /CN=authority -keyout ca.key -out ca.crt
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -keyout broker.key -out broker.crt {LEAF}
openssl req -x509 -newkey {CURVE} -nodes -subj /O=Tests/CN=alice -keyout alice.key -out alice.crt {LEAF}
openssl pkcs8 -topk8 -in broker.key -passout pass:{PASSWORD} -out encrypted.key
openssl pkcs12 -export -inkey broker.key -in broker.crt -certfile ca.crt -passout pass:{PASSWORD} \
    -out openssl.p12
{KEYTOOL} -importkeystore -srckeystore openssl.p12 -srcstorepass {PASSWORD} -destkeystore keytool.p12 \
    -deststorepass {PASSWORD}
{KEYTOOL} -importcert -file ca.crt -keystore trust.p12 -storepass {PASSWORD}
"""


def encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class Keys:
    def __init__(self, home):
        self._home = home
        for command in COMMANDS.strip().splitlines():
            self._run(command)
        self._join("alice.pem", "alice.key", "alice.crt")
        self._join("encrypted.pem", "encrypted.key", "broker.crt")
        # The broker's key doubles as that of the tokens' issuer.
        modulus = self._run("openssl rsa -in broker.key -noout -modulus").split(b"=")[1].decode()
        key = {"kty": "RSA", "kid": "one", "n": encode(bytes.fromhex(modulus)), "e": "AQAB"}
        (home / "jwks.json").write_text(json.dumps({"keys": [key]}))
        (home / "token").write_text(self._token("alice"))

    def __getitem__(self, name):
        return str(self._home / name)

    def text(self, name):
        return (self._home / name).read_text()

    def _token(self, user):
        now = int(time.time())
        claims = {"iss": "tests", "aud": "kafka", "sub": user, "iat": now, "exp": now + 3600}
        signed = ".".join(
            encode(json.dumps(part).encode()) for part in [{"alg": "RS256", "kid": "one"}, claims]
        )
        return f"{signed}.{encode(self._run('openssl dgst -sha256 -sign broker.key', signed.encode()))}"

    def _join(self, name, *parts):
        (self._home / name).write_text("".join(map(self.text, parts)))

    def _run(self, command, given=b""):
        done = subprocess.run(shlex.split(command), cwd=self._home, input=given, capture_output=True)
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout
