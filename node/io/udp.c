#include "node/io/udp.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#ifndef IPV6_MULTICAST_ALL
#define IPV6_MULTICAST_ALL 29
#endif

union control {
    struct cmsghdr align;
    char bytes[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

static void set_option(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

static void set_datagram_options(int fd, bool v4)
{
    set_option(fd, SOL_SOCKET, SO_RCVBUF, (int)MIB); /* a member list comes in one burst */
    if (v4) {
        set_option(fd, SOL_SOCKET, SO_BROADCAST, 1);
        set_option(fd, IPPROTO_IP, IP_PKTINFO, 1);
        set_option(fd, IPPROTO_IP, IP_MULTICAST_ALL, 0);
    } else {
        set_option(fd, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1);
        set_option(fd, IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0);
    }
}

int socket_bind(int type, const struct address *address, const char *device)
{
    struct sockaddr_storage name;
    socklen_t size = address_to_socket(address, &name);
    int fd = socket(name.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (!address_is_v4(address))
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, type == SOCK_DGRAM);
    if (type == SOCK_DGRAM)
        set_datagram_options(fd, address_is_v4(address));
    if ((*device && setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, strlen(device))) ||
        bind(fd, (struct sockaddr *)&name, size) ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN))) {
        int cause = errno;
        close(fd);
        errno = cause;
        return -1;
    }
    return fd;
}

int udp_join(const struct address *group, unsigned interface, const char *device)
{
    struct address bound = *group;
    struct group_req request = {.gr_interface = interface};
    bound.scope = interface;
    address_to_socket(group, &request.gr_group);
    int fd = socket_bind(SOCK_DGRAM, &bound, device);
    int level = address_is_v4(group) ? IPPROTO_IP : IPPROTO_IPV6;
    if (fd >= 0 && setsockopt(fd, level, MCAST_JOIN_GROUP, &request, sizeof request)) {
        close(fd);
        return -1;
    }
    return fd;
}

static void read_destination(const struct cmsghdr *item, struct udp_packet *packet)
{
    if (item->cmsg_level == IPPROTO_IP && item->cmsg_type == IP_PKTINFO) {
        struct in_pktinfo info;
        memcpy(&info, CMSG_DATA(item), sizeof info);
        packet->interface = (unsigned)info.ipi_ifindex;
        packet->to_group = info.ipi_addr.s_addr != info.ipi_spec_dst.s_addr;
    } else if (item->cmsg_level == IPPROTO_IPV6 && item->cmsg_type == IPV6_PKTINFO) {
        struct in6_pktinfo info;
        memcpy(&info, CMSG_DATA(item), sizeof info);
        packet->interface = info.ipi6_ifindex;
        packet->to_group = info.ipi6_addr.s6_addr[0] == 0xff;
    }
}

bool udp_receive(int fd, struct udp_packet *packet)
{
    struct sockaddr_storage name;
    union control control;
    struct iovec space = {packet->bytes, sizeof packet->bytes};
    struct msghdr header = {.msg_name = &name,
                            .msg_namelen = sizeof name,
                            .msg_iov = &space,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    ssize_t size = recvmsg(fd, &header, 0);
    if (size < 0 || !address_from_socket(&packet->from, (struct sockaddr *)&name))
        return false;
    packet->size = (size_t)size;
    packet->interface = 0;
    packet->to_group = false;
    for (struct cmsghdr *item = CMSG_FIRSTHDR(&header); item; item = CMSG_NXTHDR(&header, item))
        read_destination(item, packet);
    return true;
}

void udp_send(int fd, const struct address *to, struct span bytes, const struct address *source,
              unsigned interface)
{
    struct sockaddr_storage name;
    union control control = {.bytes = {0}};
    struct iovec content = {(void *)bytes.data, bytes.size};
    struct msghdr header = {.msg_name = &name,
                            .msg_namelen = address_to_socket(to, &name),
                            .msg_iov = &content,
                            .msg_iovlen = 1};
    if (source) {
        struct in_pktinfo info = {.ipi_ifindex = (int)interface};
        memcpy(&info.ipi_spec_dst, source->ip + 12, sizeof info.ipi_spec_dst);
        control.align.cmsg_len = CMSG_LEN(sizeof info);
        control.align.cmsg_level = IPPROTO_IP;
        control.align.cmsg_type = IP_PKTINFO;
        memcpy(control.bytes + CMSG_LEN(0), &info, sizeof info);
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(sizeof info);
    }
    if (fd >= 0)
        sendmsg(fd, &header, MSG_NOSIGNAL);
}
