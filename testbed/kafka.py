"""A real Apache Kafka: one KRaft node on loopback, from the jars on Maven Central."""

import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient, NewTopic
from filelock import FileLock
from platformdirs import user_cache_path

from testbed.needs import program
from testbed.waiting import wait_for

VERSION = "4.1.1"
USER, PASSWORD = "reader", "a-test-password"

POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>anabranch</groupId><artifactId>test-broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""

PROPERTIES = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:{plain},SASL_SSL://127.0.0.1:{secure},CONTROLLER://127.0.0.1:{controller}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
ssl.keystore.type=PEM
ssl.keystore.location={folder}/server.pem
log.dirs={folder}/logs
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
log.cleaner.dedupe.buffer.size=2000000
log.segment.delete.delay.ms=1000
log.retention.check.interval.ms=5000
"""


def jars() -> Path:
    """The folder of Kafka's jars, fetched once into the user's cache."""
    folder = user_cache_path("anabranch-tests", ensure_exists=True) / f"kafka-{VERSION}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                Path(scratch, "pom.xml").write_text(POM)
                goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
                fetch = [program("mvn"), "--batch-mode", "--quiet", goal, "-DoutputDirectory=jars"]
                subprocess.run(fetch, cwd=scratch, check=True)
                Path(scratch, "jars").rename(folder)
    return folder


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


class Broker:
    """Starts on entry and ends on exit. `kill` and `start` restart it on the same data.

    `hosts` is open to all. `secure_hosts` asks for TLS and a password, as `secure_options` give them.
    """

    def __init__(self, folder: Path):
        self.folder = folder
        # The first compiler alone starts the broker in half the CPU time.
        self.java = [program("java"), "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        self.java += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{jars()}/*"]
        plain, secure, controller = free_ports(3)
        self.hosts, self.secure_hosts = f"127.0.0.1:{plain}", f"127.0.0.1:{secure}"
        self.secure_options = {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "PLAIN",
            "sasl.username": USER,
            "sasl.password": PASSWORD,
            "ssl.ca.location": str(folder / "certificate.pem"),
        }
        self.properties = folder / "server.properties"
        folder.mkdir(parents=True, exist_ok=True)
        self.properties.write_text(
            PROPERTIES.format(
                plain=plain, secure=secure, controller=controller, folder=folder, user=USER, password=PASSWORD
            )
        )

    def __enter__(self):
        self._make_certificate()
        storage = ["kafka.tools.StorageTool", "format", "-t", "YW5hYnJhbmNoLXRlc3RzLg", "-c", self.properties]
        subprocess.run([*self.java, *storage], check=True, capture_output=True)
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def _make_certificate(self):
        key, certificate = self.folder / "key.pem", self.folder / "certificate.pem"
        request = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
        request += ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
        (self.folder / "server.pem").write_text(key.read_text() + certificate.read_text())

    def start(self):
        with (self.folder / "broker.log").open("ab") as log:
            self.process = subprocess.Popen(
                [*self.java, "kafka.Kafka", self.properties], stdout=log, stderr=subprocess.STDOUT
            )
        wait_for(self._answers, "Kafka to start", timeout=180)

    def _answers(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"Kafka ended:\n{(self.folder / 'broker.log').read_text()[-3000:]}")
        try:
            return self.admin().list_topics(timeout=1).brokers
        except KafkaException:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def admin(self):
        return AdminClient({"bootstrap.servers": self.hosts, "log_level": 0})

    def topic(self, partitions=1) -> str:
        """Creates a topic with a new name."""
        name, admin = unique("topic"), self.admin()
        admin.create_topics([NewTopic(name, partitions, 1)])[name].result(60)
        wait_for(lambda: admin.list_topics(name, timeout=10).topics[name].partitions, "the topic")
        return name

    def produce(self, topic, values, partition=0):
        producer = Producer(
            {"bootstrap.servers": self.hosts, "enable.idempotence": True, "queue.buffering.max.messages": 0}
        )
        for value in values:
            producer.produce(topic, value, partition=partition)
        assert producer.flush(120) == 0
