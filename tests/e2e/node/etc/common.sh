# What the first process of every node begins with, as root of its own namespaces. Its pods get 10.88.$NUMBER.0/24.
set -euo pipefail
here=$PWD
address=10.88.$NUMBER.1
export HOME=$here KUBECONFIG=$FIRST/super-admin.conf CONTAINERD_NAMESPACE=k8s.io

trap 'exit 1' USR1
start() { { "$@" >"log/$1.log" 2>&1 || true; echo "$1 has ended: see $here/log/$1.log"; kill -USR1 $$; } & }
await() { until "$@" >/dev/null 2>&1; do sleep 0.3; done; }

# Files. /sys must be this network namespace's, and the cgroups those of this cgroup namespace.
mkdir lib log bin
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
for controllers in $(cut -d: -f2 /proc/self/cgroup); do
  folder=/sys/fs/cgroup/${controllers#name=}
  mkdir "$folder"
  mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "$folder"
done
mount -t tmpfs tmpfs /run
mount --bind lib /var/lib
mount --bind log /var/log
# Each made-up NUMA node lists the real CPUs, so the kubelet offers eight times as many as there are.
for number in {0..7}; do
  mkdir -p /run/numa/node$number
  ln -s /sys/devices/system/cpu/cpu[0-9]* /run/numa/node$number
  cp /sys/devices/system/node/node0/meminfo /run/numa/node$number
done
mount --bind /run/numa /sys/devices/system/node
mount --make-rshared /

# The network. It has no default route, since Ray probes cloud metadata addresses.
hostname "$NAME"
ip link set lo up
ip link add cni0 address "02:00:00:00:0$NUMBER:01" type bridge
ip address add "$address/24" dev cni0
ip link set cni0 up
ip route add 10.96.0.0/16 dev cni0
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
for name in {ip,ip6}tables{,-save,-restore}; do ln -s "$(command -v xtables-legacy-multi)" "bin/$name"; done
PATH=$here/bin:$PATH

for name in FIRST NUMBER PREFIX STORE PAUSE CPU_LIMITS LEASE_SECONDS; do
  substitutions+="s|@$name@|${!name}|; "
done
sed -i "$substitutions s|@HERE@|$here|; s|@VERSION@|$(kubeadm version -o short)|" etc/*.{yaml,toml,conflist} etc/Corefile
start containerd --config etc/containerd.toml

# Each argument is IMAGE=ARCHIVE.
load_images() {
  await ctr version
  # An unpacked image is kept from run to run, for as long as its archive is. Each also has a name that is its digest.
  ctr images list | awk -v archives="$(ls "$ARCHIVES")" '
    { names[$3] = names[$3] " " $1 }
    $1 ~ /^localhost/ && !index(archives, substr($1, index($1, ":") + 1) ".tar") { outdated[$3] }
    END { for (digest in outdated) print names[digest] }' | xargs --no-run-if-empty ctr images remove
  for image; do
    [[ $(ctr images check --quiet "name==${image%=*}") ]] || ctr images import "${image#*=}"
  done
}

start_kubelet_and_proxy() {
  start kubelet --config etc/kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip "$address"
  start kube-proxy --config etc/kube-proxy.yaml
}
