# shellcheck shell=bash
# Sourced in rxe-vm: serves /run/export by NFS on loopback, and makes the mount point /run/logs.
[[ -d /sys/class/infiniband/rxe0 ]] || { echo "$0: run this through test/rxe-vm" >&2 && exit 2; }

mkdir -p /run/export /run/logs
mount -t tmpfs tmpfs /run/export
mount -t tmpfs tmpfs /var/lib/nfs
mount -t nfsd nfsd /proc/fs/nfsd
touch /var/lib/nfs/{etab,rmtab}
rpcbind
exportfs -o rw,no_root_squash,no_subtree_check,fsid=0 127.0.0.1:/run/export
rpc.mountd
rpc.nfsd --host 127.0.0.1 --grace-time 10 --lease-time 10 2

# nfs_source VERSION
nfs_source() {
    if [[ $1 == 3 ]]; then echo 127.0.0.1:/run/export; else echo 127.0.0.1:/; fi
}
