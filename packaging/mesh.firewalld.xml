<?xml version="1.0" encoding="utf-8"?>
<service>
  <short>mesh</short>
  <description>Compiles shared between the PCs of a room</description>
  <port protocol="tcp" port="6374"/>
  <port protocol="udp" port="6374"/>
</service>
