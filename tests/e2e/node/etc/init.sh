# The node's first process, run as root of its own namespaces. Each argument is IMAGE=ARCHIVE.
set -euo pipefail
here=$PWD
address=10.88.0.1
export HOME=$here KUBECONFIG=$here/super-admin.conf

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
hostname node
ip link set lo up
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add $address/16 dev cni0
ip link set cni0 up
ip route add 10.96.0.0/16 dev cni0
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
for name in {ip,ip6}tables{,-save,-restore}; do ln -s "$(command -v xtables-legacy-multi)" "bin/$name"; done
PATH=$here/bin:$PATH

sed -i -e "s|@HERE@|$here|; s|@PREFIX@|$PREFIX|; s|@PAUSE@|$PAUSE|; s|@CPU_LIMITS@|$CPU_LIMITS|" \
  -e "s|@VERSION@|$(kubeadm version -o short)|" etc/*.{yaml,toml} etc/Corefile
start containerd --config etc/containerd.toml
# This etcd is too old to be asked for progress, and without any the API server fails some watches of quiet kinds.
start etcd --data-dir /run/etcd --experimental-watch-progress-notify-interval 1s
kubeadm init phase certs all --config etc/kubeadm.yaml
kubeadm init phase kubeconfig super-admin --config etc/kubeadm.yaml --kubeconfig-dir "$here"
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $address \
  --service-cluster-ip-range 10.96.0.0/16 --authorization-mode RBAC --client-ca-file pki/ca.crt \
  --tls-cert-file pki/apiserver.crt --tls-private-key-file pki/apiserver.key \
  --service-account-issuer https://kubernetes.default.svc --service-account-key-file pki/sa.pub \
  --service-account-signing-key-file pki/sa.key --kubelet-preferred-address-types InternalIP \
  --kubelet-client-certificate pki/apiserver-kubelet-client.crt --kubelet-client-key pki/apiserver-kubelet-client.key

export CONTAINERD_NAMESPACE=k8s.io
await ctr version
# An unpacked image is kept from run to run, for as long as its archive is. Each also has a name that is its digest.
ctr images list | awk -v archives="$(ls ../images)" '
  { names[$3] = names[$3] " " $1 }
  $1 ~ /^localhost/ && !index(archives, substr($1, index($1, ":") + 1) ".tar") { outdated[$3] }
  END { for (digest in outdated) print names[digest] }' | xargs --no-run-if-empty ctr images remove
for image; do
  [[ $(ctr images check --quiet "name==${image%=*}") ]] || ctr images import "${image#*=}"
done

await kubectl get --raw /readyz
start kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
  --root-ca-file pki/ca.crt --service-account-private-key-file pki/sa.key --flex-volume-plugin-dir /var/lib/flex
start kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
start kubelet --config etc/kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip $address
start kube-proxy --config etc/kube-proxy.yaml
start coredns -conf etc/Corefile

# There is no provisioner, so claims bind to these.
for number in {0..7}; do
  install -d -m 777 /var/lib/volumes/$number
  sed "s/@NUMBER@/$number/" etc/volume.yaml
done | kubectl create -f -
await kubectl wait node/node --for condition=Ready
await kubectl get serviceaccount default
touch up
read -r
