<?xml version="1.0"?>
<trace-query-result>
<node xpath='//trace-toc[1]/run[1]/data[1]/table[11]'><schema name="time-profile"></schema><row><sample-time id="1" fmt="00:00.001">1000000</sample-time><thread id="2" fmt="Main Thread 0x1b59 (app, pid: 412)"><tid id="3" fmt="0x1b59">7001</tid><process id="4" fmt="app (412)"><pid id="5" fmt="412">412</pid></process></thread><process ref="4"/><core id="6" fmt="CPU 2">2</core><weight id="7" fmt="1.00 ms">1000000</weight><backtrace id="8"><frame id="9" name="Pool&lt;int&gt;::take()" addr="0x100003e07"><binary id="10" name="app" path="/opt/app"/></frame><frame id="11" name="main" addr="0x100003f28"><binary ref="10"/></frame></backtrace></row>
<row><sample-time id="12" fmt="00:00.002">2000000</sample-time><thread ref="2"/><process ref="4"/><core ref="6"/><weight ref="7"/><backtrace id="13"><frame id="14" name="spin" addr="0x100003d08"><binary ref="10"/></frame><frame ref="11"/></backtrace></row>
<row><sample-time id="15" fmt="00:00.003">3000000</sample-time><thread ref="2"/><process ref="4"/><core ref="6"/><weight ref="7"/><backtrace ref="8"/></row>
</node></trace-query-result>
