# A ZooKeeper ensemble of three. See docs/members.md.
services:
  zk:
    # Any image that has `java`, and ZooKeeper's jars in CLASSPATH.
    image: ${ZOOKEEPER_IMAGE}
    runtime: yarn-sysfs
    environment:
      YARN_CONTAINER_RUNTIME_YARN_SYSFS: "true"
      YARN_SYSFS_KEEP: "true"
      YARN_SYSFS_PORTS: client=2181,peer=2888,election=3888
      YARN_SYSFS_ETC_HOSTS: "true"
    volumes:
      - .:/templates:ro
      - /data
    working_dir: /
    # A container may come back with another address, so Java must not remember the old one.
    command: >
      yarn-sysfs wait --component zk --present 3 --
      yarn-sysfs render /templates/myid.j2 --out /data/myid --signal none --
      yarn-sysfs render /templates/zoo.cfg.j2 --out /tmp/zoo.cfg --signal none --
      java -Dsun.net.inetaddr.ttl=0 org.apache.zookeeper.server.quorum.QuorumPeerMain /tmp/zoo.cfg
