<Configuration>
  <Appenders><Console name="out"><JsonLayout compact="true" eventEol="true" stacktraceAsString="true"/></Console></Appenders>
  <Loggers><Root level="info"><AppenderRef ref="out"/></Root></Loggers>
</Configuration>
